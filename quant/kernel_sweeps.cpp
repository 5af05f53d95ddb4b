#include "quant/kernel_sweeps.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "base/text.h"
#include "quant/operations/operation.h"

namespace quantgate {
namespace {

const char* name_of(Operands operands) {
    constexpr std::array kNames = {"exact", "ordinary", "extreme", "large", "repeated", "skipped"};
    return kNames.at(static_cast<size_t>(operands));
}

/// Rows that are stored as one cannot be parted. Repacking interleaves them by 4 or 8.
void round_rows(KernelSpec& spec, const Type& type) {
    const int together = spec.repack ? 8 : static_cast<int>(type.interleave);
    spec.shape.rows = (spec.shape.rows + together - 1) / together * together;
}

/// A type that needs whole rows is for a model's matrices, which are only multiplied.
bool applies(const Operation& operation, const Type& type) {
    return operation.applies(type) && (operation.repacks || !type.needs_whole_rows());
}

/// Sizes lie below, at and above the tiles of 2, 4, 8, 16, 32 and 64 that kernels use. The lists
/// have lengths without common factors, so that stepping through them together mixes them.
Shape nth_shape(uint64_t n, const Type& type) {
    const Nth nth{n};
    Shape shape{
        .blocks = type.block > 64 ? nth({1, 2, 3, 1, 4, 5, 1}) : nth({1, 2, 3, 4, 5, 9, 17}),
        .rows = nth({8, 1, 16, 3, 24, 17, 32, 7, 160, 2, 33, 40, 9}),
        .tokens = nth({1, 4, 2, 17, 3, 8, 5, 16, 33, 7, 9, 1, 15, 32, 12, 31, 65}),
        .batches = nth({1, 1, 2, 1, 3}),
        .group = nth({1, 1, 1, 2}),
        .threads = nth({1, 2, 3, 1, 2, 5, 1, 2, 1, 4, 19}),
        .variant = nth({0, 0, 1}),
        .tail = nth({0, 0, 1, 0, 15, 31})};
    if (n == 45) {  // the rows of gpt-oss, which 256 does not divide
        shape = {.blocks = 2880 / static_cast<int>(std::max<int64_t>(type.block, 32)),
                 .rows = 16,
                 .tokens = 5};
    }
    return shape;
}

}  // namespace

std::map<std::string, std::vector<KernelSpec>> kernel_sweeps(const Type& type,
                                                             std::string_view header, bool on_gpu) {
    std::map<std::string, std::vector<KernelSpec>> sweeps;
    for (const Operation& operation : kernel_operations()) {
        const auto add = [&](const Sweep& sweep, bool repack) {
            const std::string name = fmt::format(
                "{}{}/{}", repack ? "repacked-" : "", replace_all(operation.name, "_", "-"),
                sweep.name != nullptr ? sweep.name : name_of(sweep.operands));
            for (uint64_t n = 0; n < sweep.calls; ++n) {
                KernelSpec spec{operation.name, sweep.operands, repack, nth_shape(n, type), n};
                (sweep.adjust != nullptr ? sweep.adjust : operation.adjust_swept)(spec, type);
                round_rows(spec, type);
                sweeps[name].push_back(spec);
            }
        };
        for (const Sweep& sweep : operation.sweeps) {
            if (!applies(operation, type) || header.find(operation.needs) == std::string::npos ||
                header.find(sweep.needs) == std::string::npos || !(sweep.on_cpu || on_gpu)) {
                continue;
            }
            add(sweep, false);
            if (operation.repacks && type.block > 1 && !type.needs_whole_rows()) {
                add(sweep, true);
            }
        }
    }
    return sweeps;
}

KernelSpec random_spec(Random& random, const Type& type) {
    std::vector<std::pair<const Operation*, Operands>> choices;
    for (const Operation& operation : kernel_operations()) {
        for (const Sweep& sweep : operation.sweeps) {
            if (sweep.name == nullptr && applies(operation, type) &&
                sweep.operands <= Operands::extreme) {
                choices.emplace_back(&operation, sweep.operands);
            }
        }
    }
    const auto [operation, operands] = choices[random.next() % choices.size()];
    KernelSpec spec{.operation = operation->name,
                    .operands = operands,
                    .repack = operation->repacks && random.one_in(3) && !type.needs_whole_rows(),
                    .shape = {.blocks = random_size(random, 4, type.block > 64 ? 12 : 96),
                              .rows = random_size(random, 40, 200),
                              .tokens = random_size(random, 18, 80),
                              .batches = random_size(random, 2, 6),
                              .group = random_size(random, 2, 5),
                              .threads = random_size(random, 3, 20),
                              .variant = random.between(0, 1),
                              .tail = random.between(0, 31)},
                    .seed = random.next()};
    if (!spec.repack && random.one_in(3)) {
        spec.shape.layouts = random.between(0, 26);
    }
    operation->adjust_random(spec.shape, random);
    round_rows(spec, type);
    return spec;
}

}  // namespace quantgate
