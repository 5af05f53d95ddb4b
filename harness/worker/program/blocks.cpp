// ggml's quantizers and decoders.

#include <numeric>
#include <thread>

#include "harness/worker/program/adapter.h"
#include "harness/worker/program/poison.h"

namespace quantgate::adapter {

Quantized serve(const QuantizeRows& request) {
    const QuantizerCall& call = request.call;
    const int64_t rows = std::ssize(call.values) / call.columns;
    Guarded<float> values(call.values, call.fill.buffers);
    Guarded<float> importance(call.importance, call.fill.buffers);
    Guarded<char> out(rows * ggml_row_size(native(call.type), call.columns), call.fill.buffers);
    std::vector<size_t> sizes(rows);
    const auto quantize = [&](const float* source, int64_t first, int64_t count) {
        sizes[first] = ggml_quantize_chunk(
            native(call.type), source, out.inner().data(), first * call.columns, count,
            call.columns,
            call.importance.empty() ? nullptr
                                    : importance.inner().data() QUANTGATE_USER_DATA(nullptr));
    };
    const auto poisoned = [&](int64_t first, int64_t count) {
        poison_heap(call.fill.heap);
        poison_stack(call.fill.stack);
        quantize(values.inner().data(), first, count);
    };

    std::vector<std::thread> threads;
    platform::make_room_for(call.order == Order::rows_on_threads ? 2 : 1);
    if (call.order == Order::whole) {
        poisoned(0, rows);
    } else if (call.order == Order::after_other_data) {
        quantize(call.other_data.data(), 0, rows);
        quantize(values.inner().data(), 0, rows);
    } else {
        for (int64_t row = rows - call.interleave; row >= 0; row -= call.interleave) {
            if (call.order == Order::rows_on_threads) {
                threads.emplace_back(quantize, values.inner().data(), row, call.interleave);
            } else {
                poisoned(row, call.interleave);
            }
        }
    }
    for (std::thread& thread : threads) {
        thread.join();
    }
    turn_values(call.type, out.inner());
    return {{out.inner().begin(), out.inner().end()},
            std::accumulate(sizes.begin(), sizes.end(), uint64_t{0}),
            out.intact() && values.intact() && importance.intact(),
            std::equal(call.values.begin(), call.values.end(), values.inner().begin())};
}

double serve(const TimeQuantizer& request) {
    const QuantizerCall& call = request.call;
    std::vector<char> out(ggml_row_size(native(call.type), std::ssize(call.values)));
    return seconds_for(request.repeats, /*on_one_thread=*/true, [&] {
        ggml_quantize_chunk(native(call.type), call.values.data(), out.data(), 0,
                            std::ssize(call.values) / call.columns, call.columns,
                            call.importance.data() QUANTGATE_USER_DATA(nullptr));
    });
}

std::vector<char> serve(const Encode& request) {
    ggml_quantize_init(native(request.type));
    std::vector<char> out(ggml_row_size(native(request.type), std::ssize(request.values)));
    ggml_get_type_traits(native(request.type))
        ->from_float_ref(request.values.data(), out.data(), std::ssize(request.values));
    turn_values(request.type, out);
    return out;
}

Decoded serve(const Dequantize& request) {
    static std::optional<Guarded<float>> kept;  // the reply points into it
    const Type& type = request.type;
    turn_values(type.id, request.data);
    const auto to_float = ggml_get_type_traits(native(type.id))->to_float;
    Guarded<float>& out = kept.emplace(request.data.size() / type.bytes * type.block, kUnwritten);
    const int64_t at_once = type.needs_whole_rows() ? type.block : std::ssize(out.inner());
    for (int64_t first = 0; first < std::ssize(out.inner()); first += at_once) {
        to_float(&request.data[type.size_of(first)], &out.inner()[first], at_once);
    }
    return {out.inner(), out.intact()};
}

std::vector<char> serve(const Validate& request) {
    turn_values(request.type, request.data);
    std::vector<char> valid(request.data.size() / request.piece);
    for (size_t i = 0; i < valid.size(); ++i) {
        valid[i] = static_cast<char>(ggml_validate_row_data(
            native(request.type), &request.data[i * request.piece], request.piece));
    }
    return valid;
}

}  // namespace quantgate::adapter
