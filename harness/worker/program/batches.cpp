// Decoding, through llama_process where the build has it.

#include <algorithm>
#include <memory>
#include <numeric>
#include <vector>

#include "harness/worker/program/loaded.h"

namespace quantgate::adapter {
namespace {

using Entries = std::vector<RunBatch::Entry>;
using Form = RunBatch::Form;

constexpr int kRanking = 4;  // the pooling that gives one score
constexpr int kAxes = 4;

template <typename Context> void clear_cache(Context* context, bool with_data = true) {
    if constexpr (requires { llama_get_memory(context); }) {
        llama_memory_clear(llama_get_memory(context), with_data);
    } else if constexpr (requires { llama_kv_self_clear(context); }) {
        llama_kv_self_clear(context);
    } else {
        llama_kv_cache_clear(context);
    }
}

/// For embeddings, or a prediction layer's hidden states. A model may read several rows a token.
std::vector<float> made_up_rows(const Entries& entries, Form form) {
    const bool needed = form == Form::embeddings || mode == Mode::drafting;
    std::vector<float> values(needed ? 16 * embedding_size(model) * entries.size() : 0);
    for (size_t i = 0; i < values.size(); ++i) {
        values[i] = static_cast<float>((i * i + entries[0].token) % 1009) / 504 - 1;
    }
    return values;
}

/// Those of embeddings lie on several axes, as an image's do.
llama_pos position_of(const Entries& entries, int place, int axis) {
    return entries[place].position + axis * (place % 3);
}

#ifdef QUANTGATE_HAS_DECODE
// NOLINTBEGIN(clang-diagnostic-deprecated-declarations)
int run_llama_batch(const Entries& entries, Form form, bool encoder) {
    const auto count = static_cast<int32_t>(entries.size());
    const llama_batch room = llama_batch_init(count + 1, 0, 32);
    std::vector<float> rows = made_up_rows(entries, form);
    std::vector<llama_pos> positions(kAxes * entries.size() + 1);
    for (int i = 0; i < count; ++i) {
        room.token[i] = entries[i].token;
        room.n_seq_id[i] = static_cast<int32_t>(entries[i].sequences.size());
        std::ranges::copy(entries[i].sequences, room.seq_id[i]);
        room.logits[i] = static_cast<int8_t>(entries[i].output);
        for (int axis = 0; axis < kAxes; ++axis) {
            positions[axis * count + i] = position_of(entries, i, axis);
        }
    }
    llama_batch batch = form == Form::bare ? llama_batch{} : room;
    batch.n_tokens = count;
    batch.token = form == Form::embeddings ? nullptr : room.token;
    batch.embd = rows.empty() ? nullptr : rows.data();
    batch.pos = form == Form::bare ? nullptr : positions.data();
    const int status = (encoder ? llama_encode : llama_decode)(loaded, batch);
    llama_batch_free(room);
    return status;
}
// NOLINTEND(clang-diagnostic-deprecated-declarations)
#endif

#ifdef QUANTGATE_HAS_PROCESS
/// Where a batch refuses an entry, the status is that of an invalid batch.
int run_entries(const Entries& entries, Form form, bool encoder) {
    const std::unique_ptr<llama_batch_ext, decltype(&llama_batch_ext_free)> owner(
        llama_batch_ext_init(loaded), llama_batch_ext_free);
    llama_batch_ext* batch = owner.get();
    const std::vector<float> rows = made_up_rows(entries, form);
    const size_t width = form == Form::embeddings ? input_size(model) : embedding_size(model);
    const bool bare = form == Form::bare;
    const llama_pos next = bare ? llama_memory_seq_pos_max(llama_get_memory(loaded), 0) + 1 : 0;
    for (int i = 0; i < std::ssize(entries); ++i) {
        const std::vector<int> sequences = bare ? std::vector{0} : entries[i].sequences;
        const llama_embd row{rows.empty() ? nullptr : &rows[i * width], 1, width};
        std::array<llama_pos, kAxes> position{};
        for (int axis = 0; axis < kAxes; ++axis) {
            position[axis] = bare ? next + i : position_of(entries, i, axis);
        }
        const auto shares = [&](int sequence) {
            return llama_batch_ext_add_seq(batch, i, sequence);
        };
        if (sequences.empty() ||
            (form == Form::embeddings
                 ? llama_batch_ext_add_embd(batch, sequences[0], row)
                 : llama_batch_ext_add_token(batch, sequences[0], entries[i].token)) != i ||
            !std::all_of(sequences.begin() + 1, sequences.end(), shares) ||
            (mode == Mode::drafting && !llama_batch_ext_set_embd_state(batch, i, row)) ||
            !llama_batch_ext_set_pos(batch, i, position.data()) ||
            !llama_batch_ext_set_output_logits(
                batch, i, bare ? i + 1 == std::ssize(entries) : entries[i].output)) {
            return -1;
        }
    }
    return llama_process(loaded, encoder ? LLAMA_PROCESS_TYPE_ENCODE : LLAMA_PROCESS_TYPE_DECODE,
                         batch);
}
#else
constexpr auto run_entries = run_llama_batch;
#endif

void add_tokens(Entries& entries, std::span<const Token> tokens, int sequence, int start, int first,
                int count = 1) {
    std::vector<int> sequences(count);
    std::iota(sequences.begin(), sequences.end(), sequence);
    for (int i = 0; i < std::ssize(tokens); ++i) {
        entries.push_back({tokens[i], start + i, sequences, i >= first});
    }
}

bool run_batch(const Entries& entries, bool encoder, bool may_be_full = false) {
    const int status = run_entries(
        entries, mode == Mode::from_embeddings ? Form::embeddings : Form::whole, encoder);
    if (status != 0 && !(may_be_full && status == 1)) {
        fail(encoder ? "llama_encode failed" : "llama_decode failed");
    }
    return status == 0;
}

void decode_tokens(std::span<const Token> tokens, int start, int first, bool encoder = false) {
    if (start == 0) {
        clear_cache(loaded);
    }
    Entries entries;
    add_tokens(entries, tokens, 0, start, first);
    run_batch(entries, encoder);
}

}  // namespace

Done serve(const Decode& request) {
    decode_tokens(request.tokens, request.start, request.first);
    return {};
}

Done serve(const RunEncoder& request) {
    decode_tokens(request.tokens, 0, 0, true);
    return {};
}

bool serve(const DecodeTogether& request) {
    if (request.from_empty) {
        clear_cache(loaded);
    }
    Entries entries;
    for (const auto& [tokens, first, sequence, start, sequences] : request.pieces) {
        add_tokens(entries, tokens, sequence, start, first, sequences);
    }
    return run_batch(entries, false, /*may_be_full=*/!request.from_empty);
}

/// These go through llama_decode while there is one, so that it is still judged.
int serve(const RunBatch& request) {
    static int polls = 0;
    polls = request.abort_after;
    llama_set_abort_callback(
        loaded, [](void*) { return polls > 0 && --polls == 0; }, nullptr);
#ifdef QUANTGATE_HAS_DECODE
    return run_llama_batch(request.entries, request.form, false);
#else
    return run_entries(request.entries, request.form, false);
#endif
}

Done serve(const SetSwitch& request) {
    if (request.name == "embeddings") {
        llama_set_embeddings(loaded, gives_embeddings = request.value != 0);
    } else if (request.name == "causal") {
        llama_set_causal_attn(loaded, request.value != 0);
    } else if (request.name == "threads") {
        llama_set_n_threads(loaded, platform::make_room_for(request.value), request.value);
    } else {
        clear_cache(loaded, request.value != 0);
    }
    return {};
}

double serve(const TimeDecode& request) {
    return seconds_for(request.repeats, /*on_one_thread=*/false, [&] {
        for (int start = 0; start < std::ssize(request.tokens); start += request.step) {
            decode_tokens(std::span(request.tokens).subspan(start, request.step), start,
                          request.step - 1);
            llama_get_logits_ith(loaded, request.step - 1);  // waits for the device
        }
    });
}

GetLogits::Reply serve(const GetLogits& request) {
    const size_t size = pooling == kRanking ? 1
                        : gives_embeddings  ? embedding_size(model)
                                            : llama_vocab_n_tokens(llama_model_get_vocab(model));
    const auto row = pooling != 0       ? llama_get_embeddings_seq
                     : gives_embeddings ? llama_get_embeddings_ith
                                        : llama_get_logits_ith;
    GetLogits::Reply rows;
    for (int i = 0; i < request.count && rows.size() * size < kBulkValues; ++i) {
        rows.emplace_back(row(loaded, request.first + i), size);
    }
    return rows;
}

}  // namespace quantgate::adapter
