#include "quant/gpu.h"

#include "quant/operations/attention_call.h"

namespace quantgate::gpu {

KernelSpec fit(KernelSpec spec, const Type& type) {
    if (operation_named(spec.operation).expect == operations::expect_attention &&
        (spec.shape.variant & operations::kSoftCap) != 0) {
        spec.shape.blocks = blocks_for(128, type);
    }
    return spec;
}

void add_sparse_sweeps(std::map<std::string, std::vector<KernelSpec>>& sweeps) {
    std::map<std::string, std::vector<KernelSpec>> sparse;
    for (const auto& [name, calls] : sweeps) {
        for (KernelSpec call : calls) {
            if (call.operands == Operands::exact && !call.repack &&
                operation_named(call.operation).sums) {
                call.operands = Operands::sparse;
                sparse[name.substr(0, name.find('/')) + "/sparse"].push_back(call);
            }
        }
    }
    sweeps.merge(sparse);
}

}  // namespace quantgate::gpu
