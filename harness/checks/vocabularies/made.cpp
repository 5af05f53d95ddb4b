#include "harness/checks/vocabularies/made.h"

#include <algorithm>
#include <numeric>

#include "base/text.h"
#include "harness/checks/trials.h"
#include "harness/worker/llama.h"
#include "model/gguf_writer.h"
#include "quant/random.h"

namespace quantgate {
namespace {

using Metadata = std::map<std::string, GgufValue>;
using Texts = std::vector<std::string>;

constexpr const char* kPreTokenizers =
    "a.x-4.0 afmoe bailingmoe bailingmoe2 bloom chameleon chatglm-bpe codeshell cohere2moe "
    "command-r dbrx deepseek-coder deepseek-llm deepseek-r1-qwen deepseek-v3 default domyn-edge "
    "domyn-small exaone exaone-moe exaone4 f2llmv2 falcon falcon-h1 falcon3 flint gigachat glm4 "
    "glm5 gpt-2 gpt-4o gpt3-finnish granite-docling granite-embed-multi-311m "
    "granite-embed-multi-97m grok-2 hunyuan hunyuan-dense hy_v4 inkling2 jais jais-2 jina-de "
    "jina-es jina-v1-en jina-v2-code jina-v2-de jina-v2-es jina-v5-nano joyai-llm k2-horizon "
    "kanana2 kimi-k2 kormo laguna lfm2 llada-moe llama-bpe llama-v3 llama3 llama4 megrez mellum "
    "mellum2 midm-2.0 minerva-7b minicpm5 minimax-m2 mmbert modern-bert mpt nemotron-3.5-embed "
    "olmo phi-2 pixtral poro-chat qwen2 qwen35 refact roberta-bpe sarvam-moe seed-coder "
    "smaug-bpe smollm solar-open soprano spark2_5 stablelm2 starcoder superbpe talkie tekken "
    "tekken-num3 tiny_aya trillion ufakzeka viking youtu zonos3 ";

/// Raise it with any change to what a digest covers. A baseline's results are then of other inputs.
constexpr int kDigest = 2;

/// GGUF's token types.
enum TokenType { kNormal = 1, kUnknown, kControl, kUserDefined, kUnused, kByte };

/// llama.cpp gives some of these a part by their names alone.
const Texts kControls =
    split("<s> </s> <mask> [MASK] <|endoftext|> <|im_end|> <|eot_id|> <end_of_turn> "
          "<|end|> <|return|> <|call|> <|fim_prefix|> <|fim_suffix|> <|fim_middle|> <PRE> <EOT> "
          "<|channel|>",
          ' ');
/// So it does these, alone or in such company. They are tried without the others.
constexpr const char* kNamedTokens =
    "<|start|> <|message|> <|constrain|> <|channel|> <|end|> <|return|> <|call|>, <|end|> "
    "<|calls|> "
    "<|flush|>, <|end|>, </s> <|tool_response>, </s>, <eos> <turn|>, <end_of_turn>, "
    "<end_of_utterance>, <|im_end|>, <|ifm|im_end|>, <|eot_id|> <|eom_id|>, <|eot|>, "
    "<|end_of_text|>, <|endoftext|> <|user|> <|observation|>, [EOS] [EOT] [PAD], [e~[, _<EOT>, "
    "<PRE> <SUF> <MID> <EOT> <PAD> <REPO>, ▁<PRE> ▁<SUF> ▁<MID>, <fim-prefix> <fim-suffix> "
    "<fim-middle> <fim-pad> <fim-repo>, <fim_prefix> <fim_suffix> <fim_middle> <fim_pad> "
    "<reponame>, "
    "<|fim_pad|> <|fim_repo|> <|file_sep|>, <|repo_name|>, <|prefix|> <|suffix|> <|middle|>, "
    "<|code_prefix|> <|code_suffix|> <|code_middle|>, <|plamo:eos|> <|plamo:fim_prefix|> "
    "<|plamo:fim_suffix|> <|plamo:fim_middle|> <|plamo:file_separator|>, <｜end▁of▁sentence｜> "
    "<｜fim▁begin｜> <｜fim▁hole｜> <｜fim▁end｜>";
const Texts kUserTokens = {"<think>", "   ", "\n\n\n"};

/// Tags that are open, closed and stray, and runs that may be taken for DNA without them.
constexpr const char* kDna =
    "CCCCCC <dna>CCCCCCacgtacACGNNNAC</dna> ACGTACCCCCCC ACG TAC CC CC CC AC "
    "GT</dna> <dna>ACGTAC";
/// A k-mer ends in a mark, by which it differs from the word of those letters.
const Texts kDnaTokens = {"<dna>",        "</dna>",       "<oov>",       "CCCCCC",
                          "CCCCCC\ue000", "ACGTAC\ue000", "ACAAAA\ue000"};

/// The text's characters, as that kind of vocabulary spells them.
Texts symbols_of(const std::string& text, const std::string& kind) {
    Texts symbols;
    for (const char each : text) {
        const auto byte = static_cast<uint8_t>(each);
        if (kind == "rwkv") {
            symbols.push_back(fmt::format("\\x{:02x}", byte));
        } else if (kind == "gpt2") {
            // GPT-2 moves the bytes that do not print to the code points from 256 on.
            const int point = byte <= 32                   ? 256 + byte
                              : byte >= 127 && byte <= 160 ? 162 + byte
                              : byte == 173                ? 323
                                                           : byte;
            symbols.push_back(point < 128 ? std::string{each}
                                          : std::string{static_cast<char>(0xc0 | point >> 6),
                                                        static_cast<char>(0x80 | (point & 63))});
        } else if ((byte & 0xc0) == 0x80) {
            symbols.back() += each;
        } else {
            symbols.push_back(each == ' ' && kind != "plamo2" ? "\u2581" : std::string{each});
        }
    }
    return symbols;
}

/// Every pair of the text's symbols is a token, so that any other cut gives other tokens.
Metadata vocabulary_for(const std::string& text, const std::string& model,
                        const Texts& controls = kControls) {
    const std::string kind = model == "hybriddna" ? "gpt2" : model == "plamo3" ? "plamo2" : model;
    Texts tokens;
    Texts merges;
    std::set<std::string> known;
    GgufNumbers types{ValueKind::i32, true};
    GgufNumbers scores{ValueKind::f32, true};
    Random random(0, kind);
    const auto add = [&](const std::string& token, TokenType type) {
        const bool fresh = known.insert(token).second;
        if (fresh) {
            tokens.push_back(token);
            types.numbers.push_back(type);
            scores.numbers.push_back(-8 + random.bell() / 4096);  // ties, in single precision
        }
        return fresh;
    };
    add("<unk>", kUnknown);
    std::ranges::for_each(controls, [&](const std::string& token) { add(token, kControl); });
    std::ranges::for_each(kUserTokens, [&](const std::string& token) { add(token, kUserDefined); });
    add("<unused>", kUnused);
    for (const std::string& token : model == "hybriddna" ? kDnaTokens : Texts()) {
        add(token, kNormal);
    }
    for (int byte = 0; byte < 256; ++byte) {
        if (kind == "gpt2" || kind == "rwkv") {
            add(symbols_of({static_cast<char>(byte)}, kind).front(), kNormal);
        } else if (kind != "bert" && kind != "t5") {
            add(fmt::format("<0x{:02X}>", byte), kByte);
        }
    }
    const Texts symbols = symbols_of(text, kind);
    for (size_t i = 0; i + 1 < symbols.size(); ++i) {
        // Some characters stay unknown.
        if (std::max(symbols[i].size(), symbols[i + 1].size()) < 4 || kind == "rwkv") {
            add(symbols[i], kNormal);
            add(symbols[i + 1], kNormal);
            add(kind == "bert" ? "\u2581" + symbols[i] : symbols[i], kNormal);
            if (add(symbols[i] + symbols[i + 1], kNormal)) {
                merges.push_back(symbols[i] + " " + symbols[i + 1]);
            }
        }
    }
    Metadata metadata = {{"general.architecture", "llama"}};
    for (const auto& [key, value] : Metadata{{"model", model},
                                             {"tokens", tokens},
                                             {"token_type", types},
                                             {"scores", scores},
                                             {"merges", merges},
                                             {"unknown_token_id", uint32_t{0}},
                                             {"bos_token_id", uint32_t{1}},
                                             {"eos_token_id", uint32_t{2}},
                                             {"seperator_token_id", uint32_t{2}},
                                             {"padding_token_id", uint32_t{0}},
                                             {"mask_token_id", uint32_t{3}}}) {
        metadata["tokenizer.ggml." + key] = value;
    }
    return metadata;
}

/// SentencePiece's table of normalisation: a trie's size in bytes, its nodes, and the new texts.
GgufNumbers replacements() {
    constexpr uint32_t kBlock = 256;  // each node has one for its children
    std::vector<uint32_t> nodes(size_t{2} * kBlock);
    nodes[0] = kBlock << 10;
    std::string texts;
    for (const auto& [old, now] : Fields{{"\t", " "},
                                         {"\x01", ""},
                                         {"\ufb01", "fi"},
                                         {"T", "t"},
                                         {"TH", "x"},
                                         {"\u3000", " "}}) {
        uint32_t node = 0;
        for (const uint8_t byte : old) {
            node ^= (nodes[node] >> 10) ^ byte;
            if (nodes[node] == 0) {
                nodes[node] = (node ^ static_cast<uint32_t>(nodes.size())) << 10 | byte;
                nodes.resize(nodes.size() + kBlock);
            }
        }
        nodes[node] |= 1U << 8;  // a text ends here
        nodes[node ^ (nodes[node] >> 10)] = 1U << 31 | static_cast<uint32_t>(texts.size());
        texts += now + '\0';
    }
    nodes.insert(nodes.begin(), static_cast<uint32_t>(sizeof(uint32_t) * nodes.size()));
    GgufNumbers bytes{ValueKind::u8, true};
    for (const uint8_t byte : std::string(as_chars(nodes)) + texts) {
        bytes.numbers.push_back(byte);
    }
    return bytes;
}

/// By the name of each use, the keys that it sets.
std::map<std::string, Metadata> settings_for(const std::string& kind) {
    std::map<std::string, Metadata> all = {{"plain", {}},
                                           {"phi-3", {{"general.name", "Phi-3"}}},
                                           {"nomic", {{"general.architecture", "nomic-bert-moe"}}}};
    for (const char* flag : {"add_bos_token", "add_eos_token", "add_sep_token", "add_space_prefix",
                             "remove_extra_whitespaces", "clean_spaces", "normalizer.lowercase"}) {
        for (const bool on : {false, true}) {
            all[fmt::format("{}-{}", flag, on)] = {{fmt::format("tokenizer.ggml.{}", flag), on}};
        }
    }
    if (kind == "t5") {
        all["normalised"] = {{"tokenizer.ggml.precompiled_charsmap", replacements()}};
    }
    if (kind == "hybriddna") {
        all["tagged"] = {{"tokenizer.ggml.dna_auto_tags", true}};
    }
    if (kind == "whitespace") {
        std::ranges::for_each(all, [&](auto& use) { use.second["tokenizer.ggml.pre"] = kind; });
    }
    for (const std::string& name : split(kind == "gpt2" ? kPreTokenizers : "", ' ')) {
        all[name] = {{"tokenizer.ggml.pre", name}};
    }
    return all;
}

std::string digest_of_tokens(Worker& worker, const Texts& texts) {
    Sha256 hash;
    for (const std::string& text : texts) {
        for (const bool special : {false, true}) {
            const std::vector<Token> tokens =
                worker.call(protocol::Tokenize{"", text, special, special}).tokens;
            hash.add(wire::encode(tokens))
                .add(worker.call(protocol::Detokenize{tokens}))
                .add(worker.call(protocol::Spell{tokens}));
        }
    }
    hash.add(wire::encode(worker.call(protocol::ListEndings())));
    return "the tokens #" + hash.add(worker.call(protocol::DescribeVocabulary()))
                                .add(worker.call(protocol::ListEndings()))
                                .finish()
                                .substr(0, 8);
}

}  // namespace

std::vector<std::string> made_vocabularies() {
    return {"bert",   "gemma4", "gpt2", "hybriddna", "llama",
            "plamo2", "plamo3", "rwkv", "t5",        "whitespace"};
}

Result perform(const MadeVocabularyJob& job, Workspace& space) {
    const TemporaryFolder folder(space.scratch / "vocabulary-");
    Worker& worker = space.worker;
    // Each call compiles a pre-tokenizer's expressions anew, so the texts are joined.
    const Texts mixed = mixed_texts({});
    const std::string text = fmt::to_string(fmt::join(std::span(mixed).first(120), ""));
    const Texts texts = {text, job.kind == "hybriddna"
                                   ? kDna
                                   : " a <mask> b<s> c </s>\n<think> d<|end|>  e\n\n\n    f "};
    const Metadata vocabulary = vocabulary_for(text + texts.back(), job.kind);
    Trials trials(worker);
    Sha256 inputs;
    const auto add = [&](const std::string& use, const fs::path& file, const Texts& own) {
        inputs.add(cache_key(kDigest, use, own, sha256_of_file(file)));
        trials.note(use, [&] {
            Llama(worker).tokenize(file, "");
            return digest_of_tokens(worker, own);
        });
    };
    for (const std::string& names : split(job.kind == "llama" ? kNamedTokens : "", ',')) {
        const fs::path file = folder.path() / "named.gguf";
        write_gguf(file, vocabulary_for("a b", job.kind, split("<b> <e> <m> " + names, ' ')), {});
        add(names, file, {names});
    }
    for (auto& [name, metadata] : settings_for(job.kind)) {
        metadata.insert(vocabulary.begin(), vocabulary.end());
        const fs::path file = folder.path() / (name + ".gguf");
        write_gguf(file, metadata, {});
        add(name, file, texts);
        // A regular expression may use up the stack on a long run of one character.
        if (name == "plain" || name == "qwen2" || name == "llama3" || name == "gpt-2") {
            add(name + "-long", file,
                {std::string(50000, 'a'), std::string(12000, '0'), std::string(12000, ' ')});
            add(name + "-cut", file, {std::string("a\0b", 3), "caf\xc3", "a\xe4\xb8 b\xff"});
        }
    }
    if (const std::string failure = trials.failure_of("plain"); !failure.empty()) {
        return {.status = Status::absent, .detail = "the plain vocabulary fails: " + failure};
    }
    trials.note("pieces", [&] {
        Llama(worker).tokenize(folder.path() / "plain.gguf", "");
        std::vector<Token> all(std::get<Texts>(vocabulary.at("tokenizer.ggml.tokens")).size());
        std::iota(all.begin(), all.end(), 0);
        return "the texts #" + sha256(worker.call(protocol::Spell{all, false}) +
                                      worker.call(protocol::Spell{all, true}))
                                   .substr(0, 8);
    });
    return trials.finish(inputs.finish());
}

}  // namespace quantgate
