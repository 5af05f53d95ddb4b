#include "quant/quantizer_check.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>
#include <thread>

#include <fmt/format.h>

#include "base/sha256.h"
#include "quant/poison.h"

namespace quantgate {
namespace {

using Bytes = std::vector<char>;

/// What memory holds before a call.
struct Fill {
    uint8_t stack = 0;
    uint8_t heap = 0;
    uint8_t buffers = 0;  ///< The output, and the surroundings of the input.
};

/// As floats: NaN, huge, and small and negative. As integers: -1, large, and mixed bits.
constexpr std::array<uint8_t, 3> kFills = {0xff, 0x7e, 0xa5};

/// An array with filled margins: a write to them is seen, and a read from them follows the fill.
template <typename T> class Guarded {
  public:
    Guarded(size_t size, uint8_t fill) : storage_(size + 2 * kMargin), fill_(fill) {
        std::memset(storage_.data(), fill, storage_.size() * sizeof(T));
    }
    Guarded(const std::vector<T>& content, uint8_t fill) : Guarded(content.size(), fill) {
        std::ranges::copy(content, inner().begin());
    }

    std::span<T> inner() {
        return std::span(storage_).subspan(kMargin, storage_.size() - 2 * kMargin);
    }

    [[nodiscard]] bool intact() const {
        const auto untouched = [&](std::span<const T> margin) {
            return std::ranges::all_of(std::as_bytes(margin),
                                       [&](std::byte b) { return b == std::byte{fill_}; });
        };
        return untouched(std::span(storage_).first(kMargin)) &&
               untouched(std::span(storage_).last(kMargin));
    }

  private:
    static constexpr size_t kMargin = 512;
    std::vector<T> storage_;
    uint8_t fill_;
};

enum class Order { whole, after_other_data, rows_reversed, rows_on_threads };

class Check {
  public:
    Check(Ggml& ggml, const Type& type, const QuantizerInput& input, const Announce& announce)
        : ggml_(ggml), type_(type), input_(input), announce_(announce) {}

    QuantizerFigures run() {
        announce_("quantizing");
        const Bytes bytes = quantize({}, Order::whole);
        check_fills(bytes);
        check_orders(bytes);
        announce_("decoding");
        Guarded<float> decoded(input_.values.size(), kFills[0]);
        ggml_.decode(type_, bytes.data(), decoded.inner());
        require(decoded.intact(), "overrun", "the decoder wrote outside its output");
        require(std::ranges::all_of(decoded.inner(), [](float v) { return std::isfinite(v); }),
                "non-finite value", "finite weights decode to NaN or infinity");
        require(ggml_.validate(type_, bytes), "invalid row",
                "ggml_validate_row_data rejects the quantizer's own output");
        return fault_ ? QuantizerFigures{.fault = fault_} : measure(bytes, decoded.inner());
    }

  private:
    /// Keeps the first fault: the later ones tend to follow from it.
    void require(bool holds, const char* cause, std::string_view detail) {
        if (!holds && !fault_) {
            fault_ = {cause, std::string(detail)};
        }
    }

    Bytes quantize(Fill fill, Order order) {
        Guarded<float> values(input_.values, fill.buffers);
        Guarded<float> importance(input_.importance, fill.buffers);
        Guarded<char> out(type_.size_of(std::ssize(input_.values)), fill.buffers);
        std::vector<size_t> sizes(input_.rows());
        const auto call = [&](const float* source, char* target, int64_t first, int64_t rows) {
            sizes[first] =
                ggml_.quantize(type_, source, target, first, rows, input_.columns,
                               input_.importance.empty() ? nullptr : importance.inner().data());
        };
        const auto poisoned_call = [&](int64_t first, int64_t rows) {
            poison_heap(fill.heap);
            poison_stack(fill.stack);
            call(values.inner().data(), out.inner().data(), first, rows);
        };

        if (order == Order::whole) {
            poisoned_call(0, input_.rows());
        } else if (order == Order::after_other_data) {
            Random random(input_.values.size());
            std::vector<float> other(input_.values.size());
            std::ranges::generate(other, [&] { return random.bell(); });
            call(other.data(), out.inner().data(), 0, input_.rows());
            call(values.inner().data(), out.inner().data(), 0, input_.rows());
        } else {
            std::vector<std::jthread> threads;
            for (int64_t row = input_.rows() - 1; row >= 0; --row) {
                if (order == Order::rows_on_threads) {
                    threads.emplace_back(call, values.inner().data(), out.inner().data(), row, 1);
                } else {
                    poisoned_call(row, 1);
                }
            }
        }
        require(out.intact() && values.intact() && importance.intact(), "overrun",
                "the quantizer wrote outside its output");
        require(std::ranges::equal(values.inner(), input_.values), "overrun",
                "the quantizer changed its input");
        require(std::reduce(sizes.begin(), sizes.end()) == out.inner().size(), "wrong size",
                "ggml_quantize_chunk returns a size other than that of its rows");
        return {out.inner().begin(), out.inner().end()};
    }

    void check_fills(const Bytes& bytes) {
        announce_("quantizing what passed with zeroed memory: an uninitialised read");
        for (const uint8_t byte : kFills) {
            if (fault_ || quantize({byte, byte, byte}, Order::whole) == bytes) {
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
        const auto same = [&](Order order) { return fault_ || quantize({}, order) == bytes; };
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
    std::optional<Fault> fault_;
};

}  // namespace

QuantizerFigures check_quantizer(Ggml& ggml, const Type& type, const QuantizerInput& input,
                                 const Announce& announce) {
    return Check(ggml, type, input, announce).run();
}

std::string format_fingerprint(Ggml& ggml, const Type& type) {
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

}  // namespace quantgate
