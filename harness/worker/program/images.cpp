// libmtmd is opened only when it is needed, as few builds have it.

#include <cstring>

#include "harness/worker/program/adapter.h"

#ifdef QUANTGATE_MTMD_HEADER
#include <dlfcn.h>

#include "harness/worker/program/loaded.h"
#include QUANTGATE_MTMD_HEADER
#endif

namespace quantgate::adapter {

#ifdef QUANTGATE_MTMD_HEADER

namespace {

template <typename Text> Text input_text(const char* words) {
    Text text{};
    text.text = words;
    text.parse_special = true;
    if constexpr (requires { text.text_len; }) {
        text.text_len = std::strlen(words);
    }
    return text;
}

template <typename Params> void skip_warmup(Params& params) {
    if constexpr (requires { params.warmup; }) {
        params.warmup = false;
    }
}

}  // namespace

#define MTMD(name) reinterpret_cast<decltype(&mtmd_##name)>(dlsym(library, "mtmd_" #name))

EncodeImages::Reply serve(const EncodeImages& request) {
    void* library = dlopen(request.library.c_str(), RTLD_NOW);
    if (library == nullptr) {
        fail(dlerror());
    }
    mtmd_context_params params = MTMD(context_params_default)();
    params.use_gpu = ggml_backend_dev_type(device()) != GGML_BACKEND_DEVICE_TYPE_CPU;
    params.n_threads = platform::make_room_for(request.threads);
    skip_warmup(params);
    mtmd_context* context = MTMD(init_from_file)(request.projector.c_str(), model, params);
    if (context == nullptr) {
        fail("mtmd_init_from_file failed");
    }
    const auto text = input_text<mtmd_input_text>(MTMD(default_marker)());
    EncodeImages::Reply all;
    for (const auto& [width, height, rgb] : request.images) {
        mtmd_bitmap* bitmap = MTMD(bitmap_init)(width, height, rgb.data());
        const mtmd_bitmap* given = bitmap;
        mtmd_input_chunks* chunks = MTMD(input_chunks_init)();
        const mtmd_input_chunk* last = nullptr;
        const bool cut = MTMD(tokenize)(context, chunks, &text, &given, 1) == 0;
        for (size_t i = 0; cut && i < MTMD(input_chunks_size)(chunks); ++i) {
            const mtmd_input_chunk* chunk = MTMD(input_chunks_get)(chunks, i);
            last = MTMD(input_chunk_get_type)(chunk) == MTMD_INPUT_CHUNK_TYPE_IMAGE ? chunk : last;
        }
        if (last == nullptr || MTMD(encode_chunk)(context, last) != 0) {
            fail("the projector does not encode an image");
        }
        const float* values = MTMD(get_output_embd)(context);
        all.emplace_back(values, values + MTMD(input_chunk_get_n_tokens)(last) * input_size(model));
        MTMD(input_chunks_free)(chunks);
        MTMD(bitmap_free)(bitmap);
    }
    MTMD(free)(context);
    return all;
}

#undef MTMD

#else

EncodeImages::Reply serve(const EncodeImages& /*request*/) {
    fail("the build has no libmtmd, or one from before May 2025");
}

#endif

}  // namespace quantgate::adapter
