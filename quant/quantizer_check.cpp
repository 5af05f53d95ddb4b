#include "quant/quantizer_check.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>

#include <fmt/format.h>

#include "base/sha256.h"

namespace quantgate {
namespace {

using Bytes = std::vector<char>;

/// As floats: NaN, huge, and small and negative. As integers: -1, large, and mixed bits.
constexpr std::array<uint8_t, 3> kFills = {0xff, 0x7e, 0xa5};

class Check {
  public:
    Check(Ggml& ggml, const Type& type, const QuantizerInput& input, const Announce& announce)
        : ggml_(ggml), type_(type), input_(input), announce_(announce) {}

    QuantizerFigures run() {
        announce_("quantizing");
        const Bytes bytes = quantize({}, Order::whole);
        check_fills(bytes);
        check_orders(bytes);
        return conclude(bytes);
    }

    QuantizerFigures run_once(bool plain) {
        return conclude(plain ? ggml_.encode(type_, input_.values) : quantize({}, Order::whole));
    }

  private:
    QuantizerFigures conclude(const Bytes& bytes) {
        announce_("decoding");
        std::vector<float> decoded(input_.values.size());
        require(ggml_.decode(type_.in_rows_of(input_.columns), bytes.data(), decoded), "overrun",
                "the decoder wrote outside its output");
        require(std::ranges::all_of(decoded, [](float v) { return std::isfinite(v); }),
                "non-finite value", "finite weights decode to NaN or infinity");
        require(ggml_.validate(type_, bytes, bytes.size()).at(0) != 0, "invalid row",
                "ggml_validate_row_data rejects the quantizer's own output");
        return !faults_.empty() ? QuantizerFigures{.faults = faults_} : measure(bytes, decoded);
    }

    /// Keeps the first fault of each cause.
    void require(bool holds, const char* cause, std::string_view detail) {
        if (!holds && std::ranges::count(faults_, cause, &Fault::cause) == 0) {
            faults_.push_back({cause, std::string(detail)});
        }
    }

    /// Once the output is not repeatable, comparing it with another shows nothing more.
    [[nodiscard]] bool unsteady() const {
        return std::ranges::count(faults_, "uninitialised read", &Fault::cause) > 0;
    }

    Bytes quantize(Fill fill, Order order) {
        std::vector<float> other(order == Order::after_other_data ? input_.values.size() : 0);
        std::ranges::generate(other,
                              [random = Random(other.size())]() mutable { return random.bell(); });
        Quantized out = ggml_.quantize({type_.id, input_.columns, input_.values, input_.importance,
                                        fill, order, other, type_.interleave});
        require(out.guards_intact, "overrun", "the quantizer wrote outside its output");
        require(out.input_intact, "overrun", "the quantizer changed its input");
        require(out.reported_size == out.bytes.size(), "wrong size",
                "ggml_quantize_chunk returns a size other than that of its rows");
        return std::move(out.bytes);
    }

    void check_fills(const Bytes& bytes) {
        announce_("quantizing what passed with zeroed memory: an uninitialised read");
        for (const uint8_t byte : kFills) {
            if (unsteady() || quantize({byte, byte, byte}, Order::whole) == bytes) {
                continue;
            }
            const auto follows = [&](Fill fill, std::string_view what) {
                require(quantize(fill, Order::whole) == bytes, "uninitialised read",
                        fmt::format("the output follows {}", what));
            };
            follows({}, "the previous call");
            follows({.stack = byte}, "what the stack held");
            follows({.heap = byte}, "what the heap held");
            follows({.buffers = byte},
                    "what the output buffer, or the memory around the input, held");
            require(false, "uninitialised read", "the output follows what memory held");
        }
    }

    void check_orders(const Bytes& bytes) {
        const auto same = [&](Order order) { return unsteady() || quantize({}, order) == bytes; };
        announce_("quantizing after other data");
        require(same(Order::after_other_data), "uninitialised read",
                "the output follows the previous call");
        announce_("quantizing row by row");
        require(same(Order::rows_reversed), "depends on the row split",
                "rows quantized one by one give other bytes than together");
        require(same(Order::rows_on_threads), "depends on the row split",
                "rows quantized on separate threads give other bytes than on one");
    }

    [[nodiscard]] QuantizerFigures measure(const Bytes& bytes,
                                           std::span<const float> decoded) const {
        double signal = 0;
        double squares = 0;
        double largest = 0;
        double weighted = 0;
        double weights = 0;
        for (size_t i = 0; i < decoded.size(); ++i) {
            const double value = input_.values[i];
            const double error = std::abs(decoded[i] - value);
            const double weight =
                input_.importance.empty() ? 0 : input_.importance[i % input_.columns];
            signal += value * value;
            squares += error * error;
            largest = std::max(largest, error);
            weighted += weight * error * error;
            weights += weight;
        }
        const auto count = static_cast<double>(decoded.size());
        const double unit = signal > 0 ? std::sqrt(signal / count) : 1;
        return {
            .sha256 = sha256(bytes),
            .rmse = std::sqrt(squares / count) / unit,
            .max_error = largest / unit,
            .weighted_rmse = std::sqrt(weights > 0 ? weighted / weights : squares / count) / unit};
    }

    Ggml& ggml_;
    const Type& type_;
    const QuantizerInput& input_;
    const Announce& announce_;
    std::vector<Fault> faults_;
};

}  // namespace

QuantizerFigures check_quantizer(Ggml& ggml, const Type& type, const QuantizerInput& input,
                                 const Announce& announce) {
    return Check(ggml, type, input, announce).run();
}

QuantizerFigures measure_quantizer(Ggml& ggml, const Type& type, const QuantizerInput& input,
                                   bool plain) {
    return Check(ggml, type, input, [](std::string_view) {}).run_once(plain);
}

std::string format_fingerprint(Ggml& ggml, const Type& any_rows) {
    const Type type = any_rows.in_rows_of(512);
    // The largest table, IQ1's 2048 entries of 8 values, is drawn from 64 times an entry; every
    // fp16 pattern is drawn 16 times on average.
    constexpr int64_t kValues = int64_t{1} << 20;
    Random random(0);
    Bytes bytes(type.size_of(kValues));
    std::ranges::generate(bytes, [&] { return static_cast<char>(random.next()); });
    std::vector<float> values(kValues / type.block * type.block);
    ggml.decode(type, bytes.data(), values);
    for (float& value : values) {
        // Random scales include NaN and infinity. Payloads and the sign of zero are no part of a
        // format.
        value = std::isfinite(value) ? value + 0.0F : std::numeric_limits<float>::infinity();
    }
    return Sha256()
        .add(std::array<int64_t, 3>{type.id, type.block, type.bytes})
        .add(values)
        .finish();
}

std::string validation_fingerprint(Ggml& ggml, const Type& type) {
    // Single values are checked 16 at a time, and then one by one.
    const size_t row = type.bytes * (type.block == 1 ? 38 : 2);
    Random random(0);
    Bytes bytes(1024 * row);
    std::ranges::generate(bytes, [&] { return static_cast<char>(random.next()); });
    // In F16; in BF16 or the top of F32; in 8 bits.
    for (const uint16_t word : {0x7c00, 0xfc00, 0x7c01, 0xfe00, 0x7bff, 0x7f80, 0xff80, 0x7f81,
                                0x7f7f, 0x007f, 0x00ff, 0xff00, 0xfefe}) {
        for (size_t place = 0; place + sizeof word <= row; place += 2 - type.bytes % 2) {
            bytes.resize(bytes.size() + row);
            std::memcpy(&bytes[bytes.size() - row + place], &word, sizeof word);
        }
    }
    return sha256(ggml.validate(type, bytes, row));
}

}  // namespace quantgate
