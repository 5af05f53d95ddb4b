#include "harness/run/rig.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "harness/run/provenance.h"

namespace quantgate {

Rig::Rig(const Build& build, const Options& options) : cache(user_cache(options.disk_budget)) {
    target = {.build = build,
              .adapter = compile_adapter(build, cache, scratch.path()),
              .cache = &cache,
              .device = options.device.empty() ? "cpu" : options.device,
              .threads = options.threads > 0 ? options.threads : usable_cores(),
              .time_limit = options.timeout};
    if (options.no_cache) {
        cache.trim();
        cache = Cache(scratch.path() / "entries", cache.budget());
    }
    if (!build.warning.empty()) {
        warnings.push_back(build.warning);
    }
    if (options.device.empty() && options.device_layers.value_or(0) != 0) {
        const std::vector<Device> devices = list_devices(target);
        if (const auto gpu = std::ranges::find(devices, true, &Device::gpu); gpu != devices.end()) {
            target.device = lower(gpu->name);
        } else {
            warnings.emplace_back("-ngl asks for a GPU, and the build finds none; the CPU is used");
        }
    }
    if (const auto variants = build.cpu_variants(); variants.contains(target.device)) {
        target.cpu_library = variants.at(target.device);
        target.device = "cpu";
    }
    offer = discover(target);
}

Rig::~Rig() {
    cache.trim();
}

}  // namespace quantgate
