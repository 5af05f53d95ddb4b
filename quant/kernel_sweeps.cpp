#include "quant/kernel_sweeps.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

namespace quantgate {
namespace {

struct Coverage {
    const char* name;
    Kernel kernel;
    Operands operands;
    int calls;
};

constexpr std::array<Coverage, 12> kCoverage{{
    {"matmul/exact", Kernel::matmul, Operands::exact, 48},
    {"matmul/ordinary", Kernel::matmul, Operands::ordinary, 10},
    {"matmul/extreme", Kernel::matmul, Operands::extreme, 10},
    {"matmul/large", Kernel::matmul, Operands::large, 6},
    {"experts/exact", Kernel::experts, Operands::exact, 18},
    {"experts/repeated", Kernel::experts, Operands::repeated, 8},
    {"gather/exact", Kernel::gather, Operands::exact, 8},
    {"store/ordinary", Kernel::store, Operands::ordinary, 6},
    {"load/exact", Kernel::load, Operands::exact, 6},
    {"copy/exact", Kernel::copy, Operands::exact, 6},
    {"attention/exact", Kernel::attention, Operands::exact, 14},
    {"attention/large", Kernel::attention, Operands::large, 4},
}};

bool applies(Kernel kernel, const Type& type) {
    // KV caches need blocks no longer than a head, and an encoder that needs no grid.
    return kernel == Kernel::attention ? type.block <= 64 && type.has_plain_encoder
                                       : kernel != Kernel::store || type.has_plain_encoder;
}

bool multiplies(Kernel kernel) {
    return kernel == Kernel::matmul || kernel == Kernel::experts;
}

/// Sizes lie below, at and above the tiles of 2, 4, 8, 16, 32 and 64 that kernels use. The lists
/// have lengths without common factors, so that stepping through them together mixes them.
Shape nth_shape(size_t n, const Coverage& coverage, const Type& type) {
    const auto nth = [n](std::initializer_list<int> sizes) {
        return sizes.begin()[n % sizes.size()];
    };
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
    if (coverage.kernel == Kernel::experts) {
        shape.batches = nth({4, 2, 8, 3, 5});
        shape.group = coverage.operands == Operands::repeated ? nth({2, 4, 3}) : nth({2, 1, 4, 2});
        shape.rows = std::min(shape.rows, 48);
    } else if (coverage.kernel == Kernel::attention) {
        shape.blocks = nth({64, 128, 64}) / static_cast<int>(std::max<int64_t>(type.block, 32));
        shape.rows = nth({256, 1, 512, 33, 64, 127, 31});
        shape.tokens = nth({1, 3, 1, 64, 17, 65, 32, 2});
        shape.group = nth({1, 4, 2, 2});
        shape.batches = nth({1, 2, 2, 1, 1});
        shape.tail = 0;
    }
    return shape;
}

}  // namespace

std::map<std::string, std::vector<KernelSpec>> kernel_sweeps(const Type& type) {
    std::map<std::string, std::vector<KernelSpec>> sweeps;
    for (const Coverage& coverage : kCoverage) {
        for (size_t n = 0; applies(coverage.kernel, type) && std::cmp_less(n, coverage.calls);
             ++n) {
            KernelSpec spec{coverage.kernel, coverage.operands, false, nth_shape(n, coverage, type),
                            n};
            sweeps[coverage.name].push_back(spec);
            if (multiplies(coverage.kernel) && type.block > 1) {
                spec.repack = true;
                spec.shape.rows = (spec.shape.rows + 7) / 8 * 8;  // rows are interleaved by 4 or 8
                spec.shape.batches = coverage.kernel == Kernel::matmul ? 1 : spec.shape.batches;
                sweeps[fmt::format("repacked-{}", coverage.name)].push_back(spec);
            }
        }
    }
    return sweeps;
}

KernelSpec random_spec(Random& random, const Type& type) {
    Coverage coverage{};
    do {
        coverage = kCoverage.at(random.next() % kCoverage.size());
    } while (!applies(coverage.kernel, type) || coverage.operands == Operands::large ||
             coverage.operands == Operands::repeated);
    const auto size = [&](int usual, int most) {
        return random.between(1, random.one_in(8) ? most : usual);
    };
    KernelSpec spec{.kernel = coverage.kernel,
                    .operands = coverage.operands,
                    .repack = multiplies(coverage.kernel) && random.one_in(3),
                    .shape = {.blocks = size(4, type.block > 64 ? 12 : 96),
                              .rows = size(40, 200),
                              .tokens = size(18, 80),
                              .batches = size(2, 6),
                              .group = size(2, 5),
                              .threads = size(3, 20),
                              .variant = random.between(0, 1),
                              .tail = random.between(0, 31)},
                    .seed = random.next()};
    if (spec.repack) {
        spec.shape.rows = (spec.shape.rows + 7) / 8 * 8;
    } else if (spec.kernel == Kernel::attention) {
        spec.shape.blocks = size(2, 4);
        spec.shape.rows = size(130, 1100);
        spec.shape.tail = 0;
    }
    return spec;
}

}  // namespace quantgate
