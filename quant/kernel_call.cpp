#include "quant/kernel_call.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include <fmt/ranges.h>

namespace quantgate {
namespace {

constexpr float kLarge = 3000;
constexpr int64_t kPoolValues = 1 << 17;
constexpr int64_t kPoolRows = 16;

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

/// Values of one size, but for a power of two, are exact in FP8 with one scale for a tensor too.
void fill_sparse(Random& random, std::span<float> row) {
    const float size = std::ldexp(127.0F, random.between(-8, -5));
    for (int left = random.between(1, 3); left > 0; --left) {
        const float value = size * random.sign();
        row[random.next() % row.size()] = value;
    }
}

/// `make` draws the different rows.
template <typename Make>
Operand recurring(Random& random, const Shape& shape, const Extent& extent, Make make) {
    const int64_t rows = count_of(extent) / extent[0];
    if (shape.distinct == 0 || rows <= shape.distinct) {
        return make(extent);
    }
    Operand few = make(Extent{extent[0], shape.distinct, 1, 1});
    if (few.type.id == kF32) {  // a whole Q8_K block of zeros has a path of its own
        std::fill_n(few.data.begin(), few.type.size_of(std::min<int64_t>(extent[0], 256)), 0);
    }
    const size_t size = few.type.size_of(extent[0]);
    Operand all{few.type, extent, {}};
    all.data.reserve(rows * size);
    for (int64_t row = 0; row < rows; ++row) {
        const char* start = &few.data[random.next() % shape.distinct * size];
        all.data.insert(all.data.end(), start, start + size);
    }
    return all;
}

}  // namespace

Layout Shape::layout(int operand) const {
    int digits = layouts;
    for (int i = 0; i < operand; ++i) {
        digits /= 3;
    }
    return static_cast<Layout>(digits % 3);
}

std::string describe(const KernelCall& call) {
    std::vector<std::string> operands;
    for (const Operand& operand : call.operands) {
        constexpr std::array kLayouts = {"", " padded", " interleaved"};
        operands.push_back(fmt::format(
            "{}{}", fmt::join(std::span(operand.extent).first(operand.extent[3] > 1 ? 4 : 3), "x"),
            kLayouts.at(static_cast<size_t>(operand.layout))));
    }
    return fmt::format("operands {} on {} thread{}{}", fmt::join(operands, ", "),
                       call.spec.shape.threads, call.spec.shape.threads == 1 ? "" : "s",
                       call.remark);
}

Operand activations(Random& random, Operands operands, const Extent& extent) {
    std::vector<float> values(count_of(extent), operands == Operands::large ? kLarge : 0);
    for (int64_t row = 0; operands != Operands::large && row < count_of(extent); row += extent[0]) {
        if (operands == Operands::sparse) {
            fill_sparse(random, std::span(values).subspan(row, extent[0]));
            continue;
        }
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

Operand activations(Random& random, const KernelSpec& spec, const Extent& extent, int nth) {
    Operand operand = recurring(random, spec.shape, extent, [&](const Extent& some) {
        return activations(random, spec.operands, some);
    });
    operand.layout = spec.shape.layout(nth);
    return operand;
}

int64_t OperandMaker::columns(const Shape& shape) const {
    return type_.block == 1 ? shape.blocks * 32 + shape.tail : shape.blocks * type_.block;
}

/// Without knowing the layout, keeps the blocks that are valid and decode to values of a moderate
/// size.
void OperandMaker::add_random_blocks(Pool& pool, Random& random, int64_t tries) {
    Pool blocks(tries * type_.bytes);
    std::ranges::generate(blocks, [&] { return static_cast<char>(random.next()); });
    // Its four scales have no sign. The CPU ignores that bit, and CUDA does not.
    for (size_t at = 0; type_.name == "nvfp4" && at < blocks.size(); at += type_.bytes) {
        std::for_each_n(&blocks[at], 4, [](char& scale) { scale &= 0x7f; });
    }
    std::vector<float> all(tries * type_.block);
    ggml_.decode(type_, blocks.data(), all);
    const auto append = [&](Pool& to, const Pool& from, int64_t index) {
        to.insert(to.end(), from.begin() + index * type_.bytes,
                  from.begin() + (index + 1) * type_.bytes);
    };
    Pool moderate;
    for (int64_t i = 0; i < tries; ++i) {
        const auto values = std::span(all).subspan(i * type_.block, type_.block);
        if (std::ranges::all_of(values, [](float v) { return std::abs(v) < 4; }) &&
            std::ranges::any_of(values, [](float v) { return std::abs(v) > 0x1p-4F; })) {
            append(moderate, blocks, i);
        }
    }
    const std::vector<char> valid = ggml_.validate(type_, moderate, type_.bytes);
    for (int64_t i = 0; i < std::ssize(valid) && pool.size() < type_.size_of(kPoolValues); ++i) {
        if (valid[i] != 0) {
            append(pool, moderate, i);
        }
    }
}

/// Random bytes reach table entries and scales that a quantizer rarely picks.
Pool OperandMaker::find_random_blocks() {
    constexpr int64_t kProbe = 4097;
    constexpr int64_t kMostTries = 1 << 22;
    Random random(0);
    Pool pool;
    for (int64_t tries = 0; pool.size() < type_.size_of(kPoolValues) && tries < kMostTries;) {
        const int64_t batch =
            std::min(kPoolValues / type_.block, (tries < kProbe ? kProbe : kMostTries) - tries);
        add_random_blocks(pool, random, batch);
        if (tries += batch; tries == kProbe && std::ssize(pool) < 16 * type_.bytes) {
            return quantized_blocks(Operands::ordinary);  // such blocks are too rare
        }
    }
    return pool;
}

const Pool& OperandMaker::random_blocks() {
    if (random_.empty()) {
        random_ = keeper_({type_}, [&] { return find_random_blocks(); });
    }
    return random_;
}

Pool OperandMaker::quantized_rows(Operands operands, int64_t rows, int64_t columns) {
    Random random(0);
    std::vector<float> values(rows * columns);
    for (int64_t i = 0; i < std::ssize(values); ++i) {
        // One opposite value in 32 stretches a block's range, putting the rest at one end of it.
        const int64_t kind = i / columns % 4;
        const float end = (kind % 2 == 0) != (kind >= 2 && i % 32 == 5) ? 1 : -1;
        values[i] = operands == Operands::ordinary ? random.bell() / 4
                    : operands == Operands::large  ? kLarge * (1 + random.bell() / 16)
                    : i / columns >= rows - 4      ? random.sign()
                                                   : end;
    }
    const std::vector<float> importance(type_.needs_importance ? columns : 0, 1);
    return keeper_({type_, operands, rows, columns}, [&] {
        return ggml_.quantize({type_.id, columns, values, importance}).bytes;
    });
}

const Pool& OperandMaker::quantized_blocks(Operands operands) {
    Pool& pool = quantized_[operands];
    if (pool.empty()) {
        pool = quantized_rows(operands, kPoolRows, std::lcm<int64_t>(type_.block, 256));
    }
    return pool;
}

/// Rows of one length are quantized once, and recur at random. Some of these quantizers are slow.
Operand OperandMaker::draw_whole_rows(Random& random, Operands operands, const Extent& extent) {
    const int64_t columns = extent[0];
    Operand operand{type_.in_rows_of(columns), extent, {}};
    operands = operands == Operands::extreme ? operands : Operands::ordinary;
    Pool& pool = whole_rows_[{operands, columns}];
    if (pool.empty()) {
        const int64_t rows = std::max(3 * type_.interleave, columns <= 1024 ? kPoolRows : 0);
        pool = quantized_rows(operands, rows, columns);
    }
    const auto size = static_cast<size_t>(operand.type.bytes);
    while (operand.data.size() < operand.type.size_of(count_of(extent))) {
        const char* start = &pool[random.next() % (pool.size() / size) * size];
        operand.data.insert(operand.data.end(), start, start + size);
    }
    return operand;
}

Operand OperandMaker::draw(Random& random, Operands operands, const Extent& extent) {
    if (type_.needs_whole_rows()) {
        return draw_whole_rows(random, operands, extent);
    }
    const bool raw = operands == Operands::exact || operands == Operands::repeated ||
                     operands == Operands::skipped || operands == Operands::sparse;
    const Pool& pool = raw ? random_blocks() : quantized_blocks(operands);
    // A type without blocks is drawn in runs, which keeps a pattern of extreme values whole.
    const size_t piece =
        type_.size_of(std::max<int64_t>(type_.block, 32) / type_.block * type_.block);
    Operand operand{type_, extent, {}};
    while (operand.data.size() < type_.size_of(count_of(extent))) {
        const char* start = &pool[random.next() % (pool.size() / piece) * piece];
        operand.data.insert(operand.data.end(), start, start + piece);
    }
    operand.data.resize(type_.size_of(count_of(extent)));
    return operand;
}

Operand OperandMaker::weights(Random& random, const KernelSpec& spec) {
    const Shape& shape = spec.shape;
    const Operands kind = spec.operands == Operands::large ? Operands::ordinary : spec.operands;
    const Extent extent{columns(shape), shape.rows, shape.batches, shape.sequences};
    if (type_.needs_whole_rows()) {
        return draw(random, kind, extent);
    }
    Operand operand = recurring(random, shape, extent,
                                [&](const Extent& some) { return draw(random, kind, some); });
    operand.layout = spec.repack ? Layout::contiguous : shape.layout(0);
    return operand;
}

Operand OperandMaker::encoded(const Type& type, Operand floats) {
    floats.data = ggml_.encode(type, decoded(floats));
    floats.type = type;
    return floats;
}

std::vector<float> OperandMaker::decoded(const Operand& operand) {
    std::vector<float> values(count_of(operand.extent));
    ggml_.decode(operand.type, operand.data.data(), values);
    return values;
}

OperandMaker& OperandMaker::other(const Type& type) {
    const auto found =
        std::ranges::find(others_, type.id, [](const OperandMaker& one) { return one.type_.id; });
    return found != others_.end() ? *found : others_.emplace_back(ggml_, type, keeper_);
}

}  // namespace quantgate
