#include "quant/kernel_call.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include <fmt/format.h>

#include "base/files.h"

namespace quantgate {
namespace {

constexpr float kLarge = 3000;

int64_t count(const Extent& extent) {
    return extent[0] * extent[1] * extent[2] * extent[3];
}

template <typename T> Operand plain(int type, const Extent& extent, const std::vector<T>& values) {
    const std::string_view bytes = as_chars(values);
    return {{.id = type, .bytes = sizeof(T)}, extent, {bytes.begin(), bytes.end()}};
}

/// Whole numbers up to 127, one of them of size 127, with a sum that fp16 holds exactly (Q8_1
/// stores it). Q8_0, Q8_1, Q8_K, F16 and BF16 then all represent them without error.
void exact_group(Random& random, std::span<float> group) {
    const int last = static_cast<int>(group.size()) - 1;
    do {
        std::ranges::generate(group, [&] { return static_cast<float>(random.between(-127, 127)); });
        const float peak = 127 * random.sign();
        group[random.between(0, last)] = peak;
    } while (std::abs(std::reduce(group.begin(), group.end())) > 2048);
}

void fill_group(Random& random, Operands operands, std::span<float> group) {
    if (operands == Operands::ordinary) {
        const float scale = std::ldexp(1.0F, random.between(2, 5));
        std::ranges::generate(group, [&] { return random.bell() * scale; });
    } else if (operands == Operands::extreme) {
        const float sign = random.sign();
        const bool mixed = random.one_in(3);
        std::ranges::generate(group, [&] { return 127 * (mixed ? random.sign() : sign); });
    } else if (!random.one_in(8)) {  // a zero group has a scale unlike its neighbours'
        exact_group(random, group);
    }
}

/// One power of two scales each run of 256 values, the longest block of an activation format.
Operand activations(Random& random, Operands operands, const Extent& extent) {
    std::vector<float> values(count(extent), operands == Operands::large ? kLarge : 0);
    for (int64_t row = 0; operands != Operands::large && row < count(extent); row += extent[0]) {
        float scale = 1;
        for (int64_t column = 0; column < extent[0]; column += 32) {
            scale = column % 256 == 0 ? std::ldexp(1.0F, random.between(-8, -5)) : scale;
            const auto group =
                std::span(values).subspan(row + column, std::min<int64_t>(32, extent[0] - column));
            fill_group(random, operands, group);
            std::ranges::for_each(group, [&](float& value) { value *= scale; });
        }
    }
    return plain(kF32, extent, values);
}

Operand expert_ids(Random& random, const KernelSpec& spec, int used) {
    std::vector<int32_t> ids;
    std::vector<int32_t> experts(spec.shape.batches);
    for (int token = 0; token < spec.shape.tokens; ++token) {
        std::iota(experts.begin(), experts.end(), 0);
        const bool skewed = spec.shape.variant == 1 && !random.one_in(16);
        for (int slot = 0; slot < used; ++slot) {
            if (!skewed) {
                std::swap(experts[slot], experts[random.between(slot, spec.shape.batches - 1)]);
            }
            ids.push_back(experts[spec.operands == Operands::repeated ? 0 : slot]);
        }
    }
    return plain(kI32, {used, spec.shape.tokens, 1, 1}, ids);
}

/// Causal, as at the end of a prompt. Older builds need its rows padded to a multiple of 64.
Operand causal_mask(const Shape& shape) {
    constexpr uint16_t kMinusInfinity = 0xfc00;
    const Extent extent{shape.rows, (shape.tokens + 63) / 64 * int64_t{64}, 1, 1};
    std::vector<uint16_t> mask(count(extent), kMinusInfinity);
    for (int64_t token = 0; token < shape.tokens; ++token) {
        const int64_t visible = std::max<int64_t>(1, shape.rows - shape.tokens + token + 1);
        std::fill_n(mask.begin() + token * shape.rows, visible, 0);
    }
    return plain(kF16, extent, mask);
}

}  // namespace

std::string describe(const KernelCall& call) {
    std::vector<std::string> operands;
    for (const Operand& operand : call.operands) {
        operands.push_back(fmt::to_string(fmt::join(std::span(operand.extent).first(3), "x")));
    }
    return fmt::format("operands {} on {} thread{}{}", fmt::join(operands, ", "),
                       call.graph.threads, call.graph.threads == 1 ? "" : "s",
                       call.graph.softcap > 0 ? " with a soft cap" : "");
}

CallMaker::CallMaker(Ggml& ggml, const Type& type)
    : ggml_(ggml), type_(type), f32_{.id = kF32, .bytes = sizeof(float)} {}

/// Random bytes reach table entries and scales that a quantizer rarely picks. Without knowing the
/// layout, keep the blocks that are valid and decode to values of a moderate size.
const CallMaker::Pool& CallMaker::random_blocks() {
    Random random(0);
    Pool block(type_.bytes);
    std::vector<float> values(type_.block);
    for (int64_t tries = 0; random_.size() < type_.size_of(1 << 17) && tries < 1 << 22; ++tries) {
        std::ranges::generate(block, [&] { return static_cast<char>(random.next()); });
        ggml_.decode(type_, block.data(), values);
        if (std::ranges::all_of(values, [](float v) { return std::abs(v) < 4; }) &&
            std::ranges::any_of(values, [](float v) { return std::abs(v) > 0x1p-4F; }) &&
            ggml_.validate(type_, block)) {
            random_.insert(random_.end(), block.begin(), block.end());
        }
        if (tries == 1 << 12 && random_.size() < 16 * block.size()) {
            random_ =
                quantized_blocks(Operands::ordinary);  // such blocks are too rare in this type
            break;
        }
    }
    return random_;
}

const CallMaker::Pool& CallMaker::quantized_blocks(Operands operands) {
    Pool& pool = quantized_.at(static_cast<size_t>(operands));
    if (!pool.empty()) {
        return pool;
    }
    constexpr int64_t kRows = 16;
    const int64_t columns = std::lcm<int64_t>(type_.block, 256);
    Random random(0);
    std::vector<float> values(kRows * columns);
    for (int64_t i = 0; i < std::ssize(values); ++i) {
        // One opposite value in 32 stretches a block's range, putting the rest at one end of it.
        const int64_t kind = i / columns % 4;
        const float end = (kind % 2 == 0) != (kind >= 2 && i % 32 == 5) ? 1 : -1;
        values[i] = operands == Operands::ordinary ? random.bell() / 4
                    : operands == Operands::large  ? kLarge * (1 + random.bell() / 16)
                    : i / columns >= kRows - 4     ? random.sign()
                                                   : end;
    }
    const std::vector<float> importance(columns, 1);
    pool.resize(type_.size_of(std::ssize(values)));
    ggml_.quantize(type_, values.data(), pool.data(), 0, kRows, columns,
                   type_.needs_importance ? importance.data() : nullptr);
    return pool;
}

Operand CallMaker::draw(Random& random, Operands operands, const Extent& extent) {
    const bool raw = operands == Operands::exact || operands == Operands::repeated;
    const Pool& pool = !raw              ? quantized_blocks(operands)
                       : random_.empty() ? random_blocks()
                                         : random_;
    // A type without blocks is drawn in runs, which keeps a pattern of extreme values whole.
    const size_t piece =
        type_.size_of(std::max<int64_t>(type_.block, 32) / type_.block * type_.block);
    Operand operand{type_, extent, {}};
    while (operand.data.size() < type_.size_of(count(extent))) {
        const char* start = &pool[random.next() % (pool.size() / piece) * piece];
        operand.data.insert(operand.data.end(), start, start + piece);
    }
    operand.data.resize(type_.size_of(count(extent)));
    return operand;
}

void CallMaker::add_attention(KernelCall& call, Random& random, int64_t columns) {
    const Shape& shape = call.spec.shape;
    const Extent cache{columns, shape.rows, shape.batches, 1};
    const bool large = call.spec.operands == Operands::large;
    call.operands.push_back(activations(
        random, Operands::exact, {columns, shape.tokens, int64_t{shape.batches} * shape.group, 1}));
    call.operands.push_back(draw(random, Operands::ordinary, cache));
    call.operands.push_back(draw(random, large ? Operands::large : Operands::ordinary, cache));
    call.operands.push_back(causal_mask(shape));
    call.graph.op = Op::attention;
    call.result_count = count(call.operands[0].extent);
    call.graph.scale = 2 / std::sqrt(static_cast<float>(columns));
    call.graph.softcap = shape.variant == 1 ? 2 : 0;
}

KernelCall CallMaker::make(const KernelSpec& spec) {
    const Shape& shape = spec.shape;
    const int64_t columns =
        type_.block == 1 ? shape.blocks * 32 + shape.tail : shape.blocks * type_.block;
    const Extent matrices{columns, shape.rows, shape.batches, 1};
    const Operands weights = spec.operands == Operands::large ? Operands::ordinary : spec.operands;
    Random random(spec.seed);
    KernelCall call{spec,
                    {.op = Op::copy, .threads = shape.threads, .repack = spec.repack},
                    {},
                    f32_,
                    count(matrices)};
    if (spec.kernel == Kernel::attention) {
        add_attention(call, random, columns);
        return call;
    }
    call.operands.push_back(spec.kernel == Kernel::store
                                ? activations(random, spec.operands, matrices)
                                : draw(random, weights, matrices));
    if (spec.kernel == Kernel::matmul) {
        call.graph.op = Op::matmul;
        call.result_count = int64_t{shape.rows} * shape.tokens * shape.batches * shape.group;
        call.operands.push_back(
            activations(random, spec.operands,
                        {columns, shape.tokens, int64_t{shape.batches} * shape.group, 1}));
    } else if (spec.kernel == Kernel::experts) {
        // Up and gate projections share a token's row among its experts; down projections do not.
        const int used = std::min(shape.group, shape.batches);
        call.graph.op = Op::experts;
        call.result_count = int64_t{shape.rows} * shape.tokens * used;
        call.operands.push_back(activations(
            random, spec.operands, {columns, spec.seed % 2 == 0 ? 1 : used, shape.tokens, 1}));
        call.operands.push_back(expert_ids(random, spec, used));
    } else if (spec.kernel == Kernel::gather) {
        std::vector<int32_t> ids(int64_t{shape.tokens} * shape.batches);
        std::ranges::generate(ids, [&] { return random.between(0, shape.rows - 1); });
        call.graph.op = Op::gather;
        call.result_count = columns * std::ssize(ids);
        call.operands.push_back(plain(kI32, {shape.tokens, shape.batches, 1, 1}, ids));
    } else if (spec.kernel != Kernel::load) {
        call.result_type = type_;
        call.graph.result_type = type_.id;
    }
    return call;
}

}  // namespace quantgate
