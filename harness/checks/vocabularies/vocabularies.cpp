// The real vocabularies that llama.cpp's source has for its own tests.

#include <numeric>

#include "base/text.h"
#include "harness/checks/families.h"
#include "harness/checks/input_file.h"
#include "harness/checks/vocabularies/made.h"
#include "harness/worker/llama.h"
#include "model/sizes.h"

namespace quantgate {
namespace {

constexpr std::string_view kVocabularyPrefix = "ggml-vocab-";

struct VocabularyJob {
    using Answer = Result;
    InputFile file;
    std::string texts;     ///< Its .inp file, if it has one.
    std::string expected;  ///< Its .out file: what the model's own tokenizer makes of those.
};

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
    hashes["attributes"].add(worker.call(protocol::DescribeVocabulary()));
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
    plan.subjects.emplace_back("made");
    for (const std::string& kind : made_vocabularies()) {
        if (const CaseId id(Family::vocabularies, "made", kind);
            !planning.build.architectures.empty() && planning.selects(id, "tokenizer")) {
            plan.cases.push_back(
                {{id, Job(MadeVocabularyJob{kind}), {}, 0.5}, "tokenizer", Kind::uses});
        }
    }
    return plan;
}

}  // namespace quantgate
