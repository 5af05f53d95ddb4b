#include "harness/checks/discovery.h"

namespace quantgate {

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
        target.program, target.runner, target.device, {}, description.environment};
    for (const auto& [path, offset, size] : space.worker.call(protocol::ListLoadedFiles())) {
        process.code.push_back({path, offset, size});
    }
    return {description.types, description.presets, take_fingerprints(target.build, process),
            space.worker.connection().shares_memory()};
}

std::vector<Device> perform(const DevicesJob& /*job*/, Workspace& space) {
    return space.worker.list_devices();
}

}  // namespace quantgate
