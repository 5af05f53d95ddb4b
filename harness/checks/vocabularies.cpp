// The real vocabularies that llama.cpp's source has for its own tests.

#include <numeric>

#include "base/text.h"
#include "harness/checks/families.h"
#include "harness/checks/input_file.h"
#include "harness/worker/llama.h"
#include "model/sizes.h"
#include "quant/random.h"

namespace quantgate {
namespace {

constexpr std::string_view kVocabularyPrefix = "ggml-vocab-";

struct VocabularyJob {
    using Answer = Result;
    InputFile file;
    std::string texts;     ///< Its .inp file, if it has one.
    std::string expected;  ///< Its .out file: what the model's own tokenizer makes of those.
};

/// Strings of the things that tokenizers tell apart, and of the vocabulary's special tokens.
std::vector<std::string> mixed_texts(const std::vector<std::string>& special) {
    std::vector<std::string> pieces = {" ",
                                       " ",
                                       "  ",
                                       "    ",
                                       "\n",
                                       "\n\n",
                                       "\r\n",
                                       "\t",
                                       "\u00a0",
                                       "\u3000",
                                       "\u200d",
                                       "\ufeff",
                                       "\x01",
                                       "the",
                                       "The",
                                       "THE",
                                       "camelCase",
                                       "snake_case",
                                       "unbelievably",
                                       "x",
                                       "'s",
                                       "'T",
                                       "'re",
                                       "'LL",
                                       "\u2019d",
                                       "0",
                                       "42",
                                       "123",
                                       "1234567",
                                       "3.14",
                                       "\u0663",
                                       "\u00b2",
                                       "\u2167",
                                       ".",
                                       ",",
                                       "!?",
                                       "...",
                                       "//",
                                       "->",
                                       "(",
                                       "\"",
                                       "$",
                                       "+",
                                       "<",
                                       "|",
                                       "`",
                                       "~",
                                       "caf\u00e9",
                                       "cafe\u0301",
                                       "\u00c4\u00df",
                                       "\u0130",
                                       "\ufb01",
                                       "Ελλάς",
                                       "Привет",
                                       "中文",
                                       "。",
                                       "ひらがな",
                                       "カタ",
                                       "한국어",
                                       "العربية",
                                       "हिन्दी",
                                       "ไทย",
                                       "🦙",
                                       "👩\u200d🔬",
                                       "\u2581",
                                       "\U0010fffd"};
    pieces.insert(pieces.end(), special.begin(), special.end());
    Random random(0, "texts");
    std::vector<std::string> texts(400);
    for (size_t i = 0; i < texts.size(); ++i) {
        for (size_t count = i % 24; count > 0; --count) {
            texts[i] += pieces[random.next() % pieces.size()];
        }
    }
    texts.emplace_back(3000, 'a');
    texts.emplace_back(300, ' ');
    return texts;
}

void hold_to_expected(const VocabularyJob& job, Worker& worker, Result& result) {
    constexpr std::string_view kSeparator = "\n__ggml_vocab_test__\n";
    std::string_view rest = job.texts;
    for (int64_t number = 0; const std::string& line : lines_of(job.expected)) {
        const std::string_view text = rest.substr(0, rest.find(kSeparator));
        rest.remove_prefix(std::min(rest.size(), text.size() + kSeparator.size()));
        const std::string own = fmt::to_string(
            fmt::join(worker.call(protocol::Tokenize{"", text, false, false}).tokens, " "));
        if (own != trim(line)) {
            result.add_fault(
                number,
                {"wrong result", fmt::format("{:?} gives the tokens {:.60}, where the model's own "
                                             "tokenizer gives {:.60}",
                                             printable(text.substr(0, 40)), own, trim(line))});
        }
        ++number;
    }
}

Result perform(const VocabularyJob& job, Workspace& space) {
    Worker& worker = space.worker;
    worker.step("loading the vocabulary");
    const Tokenized empty = Llama(worker).tokenize(job.file.path(), "");
    const std::vector<Token> endings = worker.call(protocol::ListEndings());
    Result result;
    worker.step("tokenizing");
    hold_to_expected(job, worker, result);
    if (result.status == Status::fault) {
        return result;
    }

    std::vector<std::string> special;
    for (const Token token : empty.special) {
        special.push_back(token < 0 ? "" : worker.call(protocol::Spell{std::array{token}, true}));
    }
    std::map<std::string, Sha256> hashes;
    for (const std::string& text : mixed_texts(special)) {
        const std::vector<Token> plain =
            worker.call(protocol::Tokenize{"", text, false, false}).tokens;
        const std::vector<Token> marked =
            worker.call(protocol::Tokenize{"", text, true, true}).tokens;
        hashes["plain_tokens"].add(wire::encode(plain));
        hashes["special_tokens"].add(wire::encode(marked));
        hashes["texts"].add(wire::encode(worker.call(protocol::Detokenize{marked})));
    }
    worker.step("spelling every token");
    std::vector<Token> all(vocabulary_of(Gguf(job.file.path())));
    std::iota(all.begin(), all.end(), 0);
    for (const bool with_special : {false, true}) {
        hashes["pieces"].add(worker.call(protocol::Spell{all, with_special}));
    }
    hashes["endings"].add(endings).add(empty.special);
    for (auto& [name, hash] : hashes) {
        result.hashes[name] = hash.finish();
    }
    result.hashes["inputs"] = job.file.sha256;
    return result;
}

}  // namespace

Plan plan_vocabularies(const Planning& planning) {
    Plan plan{.protocol = {{"texts", "1"}}};
    std::error_code ignored;
    const fs::directory_iterator folder(planning.target.build.vocabularies, ignored);
    for (const fs::path& path : std::set<fs::path>(begin(folder), end(folder))) {
        const std::string stem = path.stem().string();
        if (!stem.starts_with(kVocabularyPrefix) || path.extension() != ".gguf") {
            continue;
        }
        const CaseId id(Family::vocabularies,
                        plan.subjects.emplace_back(id_word(stem.substr(kVocabularyPrefix.size()))),
                        "tokenizer");
        if (planning.selects(id, "tokenizer")) {
            const auto beside = [&](const char* ending) {
                return fs::exists(path.string() + ending) ? read_file(path.string() + ending) : "";
            };
            const VocabularyJob job{
                {{path.string()}, sha256_of_file(path)}, beside(".inp"), beside(".out")};
            plan.cases.push_back({{id, Job(job), {}, 0.5}, "tokenizer", Kind::tokenizer});
        }
    }
    // A baseline's vocabularies are not lost for being elsewhere.
    if (plan.subjects.empty()) {
        plan.subjects = {"none"};
    }
    return plan;
}

}  // namespace quantgate
