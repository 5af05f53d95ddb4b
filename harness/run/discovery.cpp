#include "harness/run/discovery.h"

#include <algorithm>

#include <fmt/ranges.h>

#include "base/text.h"

namespace quantgate {
namespace {

/// ggml does not tell a driver's version. The name of the file behind its library's link does, or
/// else that file's hash.
std::vector<std::string> drivers_among(const std::vector<LoadedCode>& code) {
    std::vector<std::string> drivers;
    for (const LoadedCode& library : code) {
        const auto is = [name = library.path.filename().string()](const std::string& prefix) {
            return name.starts_with(prefix);
        };
        if (std::ranges::any_of(split("libcuda. libGLX_nvidia libvulkan_ amdvlk libamdhip "
                                      "libze_intel libigdrcl libmusa.",
                                      ' '),
                                is) &&
            fs::exists(library.path)) {
            drivers.push_back(fmt::format("{} ({:.8})",
                                          fs::canonical(library.path).filename().string(),
                                          sha256_of_file(library.path)));
        }
    }
    return drivers;
}

std::map<std::string, std::string> provenance_of(const protocol::Description& description,
                                                 const WorkerProcess& worker) {
    // These are choices of the build's, which a change may switch off, and not the CPU's.
    std::vector<std::string> sets = description.cpu_features;
    std::erase_if(sets, [](const std::string& name) {
        return std::ranges::count(
                   split("REPACK AARCH64_REPACK LLAMAFILE OPENMP KLEIDIAI ACCELERATE CPU_HBM", ' '),
                   name) > 0;
    });
    std::map<std::string, std::string> fields{
        {"instruction_sets", sets.empty() ? "none" : fmt::to_string(fmt::join(sets, " "))}};
    if (worker.is_remote) {
        fields["cpu"] = worker.device == "cpu" ? description.device : "another machine's";
    }
    if (worker.device != "cpu") {
        fields["device"] = description.device;
    }
    if (worker.device != "cpu" && worker.device != "blas") {
        const std::vector<std::string> drivers = drivers_among(worker.code);
        fields["driver"] = drivers.empty() ? "unknown" : first_few(drivers, 8);
        fields["instruction_sets"] += " with " + description.device;
    }
    return fields;
}

}  // namespace

Capabilities perform(const CapabilitiesJob& /*job*/, Workspace& space) {
    const Target& target = space.target;
    const protocol::Description description = space.worker.call(protocol::Describe());
    if (target.device == "blas") {
        // A BLAS library may load its kernels only at its first product.
        const std::vector<float> values(size_t{64} * 64);
        const OperandView square{kF32, {64, 64, 1, 1}, as_chars(values)};
        space.worker.compute({.operands = {square, square}});
    }
    WorkerProcess process{
        target.program,         target.runner, target.variables, target.device, {},
        description.environment};
    for (const auto& [path, offset, size] : space.worker.loaded_files()) {
        process.code.push_back({path, offset, size});
    }
    process.watched = space.worker.call(protocol::ListEntered{.or_not = true});
    process.types = cache_key(description.types);
    process.features = cache_key(description.cpu_features);
    process.of_llama = cache_key(description.architectures, description.flash_attention);
    if (target.remote) {
        process.code.clear();  // a file of the same name here is another file
        process.is_remote = true;
    }
    const Keeper keep = std::bind_front(&Cache::get_or_make, &space.cache);
    return {description.types,
            description.presets,
            take_fingerprints(target.build, process, keep),
            provenance_of(description, process),
            space.worker.connection().shares_memory(),
            description.architectures,
            std::ranges::count(description.cpu_features, "KLEIDIAI") > 0,
            std::ranges::count(description.device_features, "BLACKWELL_NATIVE_FP4") > 0,
            description.flash_attention,
            std::ranges::any_of(process.code, [](const LoadedCode& code) {
                return code.path.filename().string().starts_with("libc_malloc_debug");
            })};
}

std::vector<Device> perform(const DevicesJob& /*job*/, Workspace& space) {
    return space.worker.list_devices();
}

}  // namespace quantgate
