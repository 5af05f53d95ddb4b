// What a server does between batches. Only builds that can make tiny models are asked for it.

#include <array>
#include <string>

#include "harness/worker/program/loaded.h"

namespace quantgate::adapter {

#ifdef QUANTGATE_MAKES_MODELS

namespace {

constexpr std::array<Token, 3> kSavedTokens = {1, 2, 3};

/// Returns the file's path.
std::string save_to_file(llama_context* context, int sequence) {
    const std::string path = model_path + (sequence < 0 ? ".all" : ".one");
    const Token* tokens = kSavedTokens.data();
    const size_t count = kSavedTokens.size();
    const bool done = sequence < 0 ? llama_state_save_file(context, path.c_str(), tokens, count)
                                   : llama_state_seq_save_file(context, path.c_str(), sequence,
                                                               tokens, count) > 0;
    return done ? path : "";
}

bool restore_from_file(llama_context* context, int sequence, const std::string& path) {
    std::array<Token, kSavedTokens.size()> tokens{};
    size_t count = 0;
    const bool done =
        sequence < 0
            ? llama_state_load_file(context, path.c_str(), tokens.data(), tokens.size(), &count)
            : llama_state_seq_load_file(context, path.c_str(), sequence, tokens.data(),
                                        tokens.size(), &count) > 0;
    return done && count == tokens.size() && tokens == kSavedTokens;
}

std::string saved_state(llama_context* context, int sequence, int flags) {
    std::string bytes(sequence < 0 ? llama_state_get_size(context)
                                   : llama_state_seq_get_size_ext(context, sequence, flags),
                      0);
    auto* room = reinterpret_cast<uint8_t*>(bytes.data());
    bytes.resize(sequence < 0
                     ? llama_state_get_data(context, room, bytes.size())
                     : llama_state_seq_get_data_ext(context, room, bytes.size(), sequence, flags));
    return bytes;
}

bool restore_state(llama_context* context, int sequence, int flags, std::string_view bytes) {
    const auto* data = reinterpret_cast<const uint8_t*>(bytes.data());
    return (sequence < 0
                ? llama_state_set_data(context, data, bytes.size())
                : llama_state_seq_set_data_ext(context, data, bytes.size(), sequence, flags)) > 0;
}

}  // namespace

MemoryState serve(const ChangeMemory& request) {
    const auto& [action, sequence, from, to, argument, saved] = request;
    llama_context* context = loaded;
    llama_memory_t memory = llama_get_memory(context);
    MemoryState state{.window = llama_model_n_swa(llama_get_model(context))};
    switch (action) {
        case ChangeMemory::Action::none:
            break;
        case ChangeMemory::Action::remove:
            state.done = llama_memory_seq_rm(memory, sequence, from, to);
            break;
        case ChangeMemory::Action::copy:
            llama_memory_seq_cp(memory, argument, sequence, from, to);
            break;
        case ChangeMemory::Action::keep:
            llama_memory_seq_keep(memory, sequence);
            break;
        case ChangeMemory::Action::shift:
            state.done = llama_memory_can_shift(memory);
            if (state.done && argument != 0) {
                llama_memory_seq_add(memory, sequence, from, to, argument);
            }
            break;
        case ChangeMemory::Action::divide:
            state.done = llama_memory_can_shift(memory);
            if (state.done) {
                llama_memory_seq_div(memory, sequence, from, to, argument);
            }
            break;
        case ChangeMemory::Action::save:
            state.saved = argument == kThroughFile ? save_to_file(context, sequence)
                                                   : saved_state(context, sequence, argument);
            state.done = !state.saved.empty();
            break;
        case ChangeMemory::Action::restore:
            state.done = argument == kThroughFile
                             ? restore_from_file(context, sequence, std::string(saved))
                             : restore_state(context, sequence, argument, saved);
            break;
    }
    if (sequence >= 0) {
        state.first = llama_memory_seq_pos_min(memory, sequence);
        state.last = llama_memory_seq_pos_max(memory, sequence);
    }
    return state;
}

Done serve(const SetAdapter& request) {
    llama_context* context = loaded;
    auto* owner = const_cast<llama_model*>(llama_get_model(context));  // which frees the adapter
    llama_adapter_lora* lora =
        request.path.empty() ? nullptr : llama_adapter_lora_init(owner, request.path.c_str());
    float scale = request.scale;
    if ((lora == nullptr) != request.path.empty() ||
        llama_set_adapters_lora(context, &lora, lora != nullptr ? 1 : 0, &scale) != 0) {
        fail("the adapter was refused");
    }
    return {};
}

Done serve(const SetControlVector& request) {
    const std::vector<float>& values = request.values;
    if (llama_set_adapter_cvec(loaded, values.empty() ? nullptr : values.data(), values.size(),
                               llama_model_n_embd(model), 1, llama_model_n_layer(model)) != 0) {
        fail("the control vector was refused");
    }
    return {};
}

std::vector<int32_t> serve(const DescribeVocabulary& /*request*/) {
    const llama_vocab* vocab = llama_model_get_vocab(model);
    std::vector<int32_t> facts;
    for (const auto token :
         {llama_vocab_bos, llama_vocab_eos, llama_vocab_eot, llama_vocab_sep, llama_vocab_nl,
          llama_vocab_pad, llama_vocab_mask, llama_vocab_fim_pre, llama_vocab_fim_suf,
          llama_vocab_fim_mid, llama_vocab_fim_pad, llama_vocab_fim_rep, llama_vocab_fim_sep}) {
        facts.push_back(token(vocab));
    }
    for (const auto flag :
         {llama_vocab_get_add_bos, llama_vocab_get_add_eos, llama_vocab_get_add_sep}) {
        facts.push_back(static_cast<int32_t>(flag(vocab)));
    }
    for (Token token = 0; token < llama_vocab_n_tokens(vocab); ++token) {
        facts.push_back(llama_vocab_get_attr(vocab, token));
    }
    return facts;
}

#else

Done serve(const SetControlVector& /*request*/) {
    fail("the build is too old for sessions");
}

std::vector<int32_t> serve(const DescribeVocabulary& /*request*/) {
    return {};
}

MemoryState serve(const ChangeMemory& /*request*/) {
    fail("the build is too old for sessions");
}

Done serve(const SetAdapter& /*request*/) {
    fail("the build is too old for sessions");
}

#endif

}  // namespace quantgate::adapter
