// The sweeps of flash attention with K and V of the type.

#include "quant/operations/attention_call.h"

namespace quantgate::operations {
namespace {

void adjust_attention(KernelSpec& spec, const Type& type) {
    const Nth nth{spec.seed};
    Shape& shape = spec.shape;
    shape.blocks = blocks_for(nth({64, 128, 64}), type);
    shape.rows = nth({256, 1, 512, 33, 64, 127, 31});
    shape.tokens = nth({1, 3, 1, 64, 17, 65, 32, 2});
    shape.group = nth({1, 4, 2, 2});
    shape.batches = nth({1, 2, 2, 1, 1});
    shape.tail = 0;
}

/// Few tokens, many tokens, and one token over a long cache have a kernel each. Each of them meets
/// each option, with counts of heads that are no powers of two.
void adjust_options(KernelSpec& spec, const Type& type) {
    const Nth nth{spec.seed};
    spec.shape = {.blocks = blocks_for(64, type),
                  .rows = nth({256, 140, 600}),
                  .tokens = nth({3, 70, 1}),
                  .batches = nth({3, 2, 1, 2}),
                  .group = nth({2, 3, 5, 1, 3}),
                  .threads = nth({1, 2, 3, 1, 7}),
                  .variant = Nth{spec.seed / 3}({kAlibi, kUnmasked, kSlidingWindow,
                                                 kSoftCap | kAlibi, kSoftCap | kUnmasked})};
}

/// As llama.cpp passes its cache and queries, with a sequence for each stream.
void adjust_attention_views(KernelSpec& spec, const Type& type) {
    adjust_options(spec, type);
    const Nth nth{spec.seed};
    spec.shape.layouts = nth({8, 8, 8, 4, 5, 7, 2});
    spec.shape.sequences = nth({2, 3, 1, 1, 2});
    spec.shape.group = nth({2, 1});
    spec.shape.variant = nth({0, kSlidingWindow, 0, kAlibi});
}

void adjust_mixed(KernelSpec& spec, const Type& type) {
    adjust_options(spec, type);
    spec.shape.tokens = Nth{spec.seed}({3, 64, 1, 2});
    spec.shape.group = 1;
    spec.shape.variant = spec.seed % 2 == 0 ? kOtherValues : kOtherKeys;
}

/// The heads of Phi, Gemma, and DeepSeek with and without latent attention.
void adjust_heads(KernelSpec& spec, const Type& type) {
    const Nth nth{spec.seed};
    const int length = nth({80, 96, 256, 512, 192, 576, 112});
    spec.shape = {.blocks = blocks_for(length, type),
                  .rows = spec.seed < 7 ? 512 : 70,
                  .tokens = spec.seed < 7 ? nth({1, 1, 2}) : 64,
                  .group = 2,
                  .threads = nth({1, 2, 3}),
                  .variant = length == 192 || length == 576 ? kShorterValues : 0,
                  .tail = length % 32};
}

/// A GPU takes a group's heads together, if the cache is padded as llama.cpp pads it. Heads of 192,
/// 320 and 576 have kernels only for the groups of their models.
void adjust_grouped(KernelSpec& spec, const Type& type) {
    const Nth nth{spec.seed};
    const int length = nth({64, 128, 128, 256, 192, 320, 576, 576});
    spec.shape = {.blocks = blocks_for(length, type),
                  .rows = nth({256, 512, 256, 768, 256}),
                  .tokens = Nth{spec.seed / 8}({1, nth({3, 8, 5}), nth({33, 70, 17})}),
                  .batches = length <= 128 ? 2 : 1,
                  .group = nth({8, 4, 7, 2, 8, 32, 16, 20}),
                  .variant = length == 192   ? kShorterValues
                             : length >= 320 ? kShorterValues | kValuesInKeys
                                             : 0};
}

void adjust_attention_edges(KernelSpec& spec, const Type& type) {
    spec.shape = {.blocks = blocks_for(64, type),
                  .rows = nth_edge(spec.seed),
                  .tokens = nth_edge((spec.seed * 7 + 4) % 23),
                  .threads = Nth{spec.seed}({1, 2, 1, 3})};
}

/// Long caches, and a long prompt.
void adjust_attention_production(KernelSpec& spec, const Type& type) {
    const Nth nth{spec.seed};
    spec.shape = {.blocks = blocks_for(nth({64, 128, 64, 64}), type),
                  .rows = nth({8192, 2049, 4096, 64}),
                  .tokens = nth({1, 1, 5, 2048}),
                  .group = nth({2, 4, 1, 1}),
                  .threads = nth({2, 19, 1, 2}),
                  .variant = nth({0, kSlidingWindow, 0, kUnmasked})};
}

/// A cache is split among the threads, and with so many the last get none of it.
void adjust_attention_threads(KernelSpec& spec, const Type& type) {
    spec.shape = {.blocks = blocks_for(64, type),
                  .rows = 512,
                  .tokens = 1,
                  .group = 3,
                  .threads = Nth{spec.seed}({33, 48})};
}

void adjust_sinks(KernelSpec& spec, const Type& type) {
    adjust_options(spec, type);
    spec.shape.variant = Nth{spec.seed / 3}({0, kSlidingWindow});
}

void adjust_random_attention(Shape& shape, Random& random) {
    shape.blocks = random_size(random, 2, 4);
    shape.rows = random_size(random, 130, 1100);
    shape.variant = random.between(0, kShorterValues - 1);
    shape.tail = 0;
}

/// KV caches need blocks no longer than a head, and an encoder that needs no grid.
bool can_be_cached(const Type& type) {
    return type.block <= 64 && type.has_plain_encoder;
}

}  // namespace

Operation attention() {
    return {
        .checks = "FLASH_ATTN_EXT",
        .graph = R"(
    const int64_t* ne = in[2]->ne;
    const size_t* nb = in[1]->nb;
    struct ggml_tensor* values = parameters[4] == 0 ? in[2] :
        ggml_view_4d(ctx, in[1], ne[0], ne[1], ne[2], ne[3], nb[1], nb[2], nb[3], 0);
    return accumulate_in_f32(ggml_flash_attn_ext(ctx, in[0], in[1], values,
        parameters[3] == 0 ? in[3] : NULL, parameters[0], parameters[2], parameters[1]));)",
        .sweeps = {{Operands::exact, 14},
                   {Operands::large, 4},
                   {Operands::exact, 15, "options", adjust_options},
                   {Operands::exact, 9, "views", adjust_attention_views, kSinceAugust2025},
                   {Operands::exact, 6, "mixed", adjust_mixed},
                   {Operands::exact, 14, "heads", adjust_heads, kSinceAugust2025},
                   {Operands::exact, kEdges, "edges", adjust_attention_edges},
                   {Operands::exact, 2, "threads", adjust_attention_threads, kSinceAugust2025},
                   {Operands::exact, 4, "production", adjust_attention_production},
                   for_gpus({Operands::exact, 24, "grouped", adjust_grouped, kSinceAugust2025})},
        .make = make_attention,
        .expect = expect_attention,
        .sums = true,
        .applies = can_be_cached,
        .adjust_swept = adjust_attention,
        .adjust_random = adjust_random_attention};
}

Operation sinks() {
    return {.checks = "FLASH_ATTN_EXT",
            .graph = R"(
    struct ggml_tensor* node = ggml_flash_attn_ext(ctx, in[0], in[1], in[2],
        parameters[3] == 0 ? in[3] : NULL, parameters[0], parameters[2], parameters[1]);
    ggml_flash_attn_ext_add_sinks(node, in[4]);
    return accumulate_in_f32(node);)",
            .sweeps = {{Operands::exact, 6}},
            .make = make_sinks,
            .expect = expect_attention,
            .needs = "ggml_flash_attn_ext_add_sinks",
            .sums = true,
            .applies = can_be_cached,
            .adjust_swept = adjust_sinks,
            .adjust_random = adjust_random_attention};
}

Operation attention_rows() {
    return {.checks = "FLASH_ATTN_EXT",
            .graph = R"(
    return accumulate_in_f32(ggml_flash_attn_ext_rows(ctx, in[0], in[1], in[2], in[3], in[4],
        parameters[0], parameters[2], parameters[1]));)",
            .sweeps = {{Operands::exact, 6}},
            .make = make_attention_rows,
            .expect = expect_attention,
            .needs = "ggml_flash_attn_ext_rows",
            .sums = true,
            .applies = can_be_cached,
            .adjust_swept = adjust_attention_views,
            .adjust_random = adjust_random_attention};
}

}  // namespace quantgate::operations
