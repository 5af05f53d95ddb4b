#include "harness/checks/models/greedy.h"

#include <algorithm>

#include "model/tool_call.h"

namespace quantgate {
namespace {

using Tokens = std::vector<Token>;

/// Texts are compared so far. Only a tool call is followed further.
constexpr size_t kCompared = 64;
constexpr size_t kLongestCall = 256;

Tokens prompt_of(const Chunks& chunks, int index) {
    Tokens tokens = chunks.chunk(index);
    int row = chunks.answers.empty() ? 0 : chunks.scored(index) - 1;
    while (row > 0 && chunks.position(index, row - 1) + 1 == chunks.position(index, row)) {
        --row;
    }
    tokens.resize(chunks.position(index, row) + 1);
    return tokens;
}

class Writer {
  public:
    /// The model is loaded.
    Writer(Worker& worker, const Settings& settings)
        : worker_(worker), settings_(settings), endings_(worker.call(protocol::ListEndings())) {}

    [[nodiscard]] ToolCall call_in(const Tokens& text) const {
        return tool_call_in(worker_.call(protocol::Spell{text, true}));
    }

    /// `goes_on` sees the text so far.
    [[nodiscard]] Tokens write(const Tokens& prompt,
                               const std::function<bool(const Tokens&)>& goes_on) const {
        worker_.step("generating");
        Llama llama(worker_);
        const int length = static_cast<int>(prompt.size());
        Logits next = llama.logits_of(prompt, length - 1, {settings_.batch});
        for (Tokens text;;) {
            if (!all_finite(next.values)) {
                throw BuildFailure(kNotFinite);
            }
            text.push_back(top_token(next.values));
            if (std::ranges::count(endings_, text.back()) > 0 || text.size() == kLongestCall ||
                length + std::ssize(text) >= settings_.context || !goes_on(text)) {
                return text;
            }
            next.values.clear();
            llama.decode({&text.back(), 1}, length + static_cast<int>(text.size()) - 1, 0);
            llama.add_logits(0, 1, next);
        }
    }

  private:
    Worker& worker_;
    const Settings& settings_;
    Tokens endings_;
};

}  // namespace

Result perform(const GreedyJob& job, Workspace& space) {
    const OpenModel file(job.pair.file, space);
    if (!file.offered()) {
        return not_offered(job.pair.file);
    }
    const Chunks chunks = read_chunks(job.text, job.prompts);
    std::vector<Tokens> prompts(job.prompts);
    for (int index = 0; index < job.prompts; ++index) {
        prompts[index] = prompt_of(chunks, index);
    }
    Pairing pair = job.pair;
    for (Settings* settings : {&pair.settings, &pair.of_reference}) {
        settings->context +=
            has_learned_positions(file.source()) ? 0 : static_cast<int>(kLongestCall);
        settings->sequences = 1;
    }
    const auto right = from_reference(
        pair, cache_key("greedy", prompts, job.text.chat), space, [&](Llama& /*llama*/) {
            const Writer writer(space.worker, pair.of_reference);
            std::vector<Tokens> texts;
            texts.reserve(prompts.size());
            for (const Tokens& prompt : prompts) {
                texts.push_back(writer.write(prompt, [&](const Tokens& text) {
                    return text.size() != kCompared ||
                           (job.text.chat && !writer.call_in(text).name.empty());
                }));
            }
            return texts;
        });
    file.load(pair.settings);
    const Writer writer(space.worker, pair.settings);
    std::map<std::string, std::vector<double>> values;
    Sha256 output;
    for (int index = 0; index < job.prompts; ++index) {
        space.progress(1.0 * index / job.prompts);
        const Tokens& expected = right[index];
        const ToolCall call = job.text.chat ? writer.call_in(expected) : ToolCall();
        const Tokens text = writer.write(prompts[index], [&](const Tokens& so_far) {
            return call.valid || (so_far.size() < expected.size() &&
                                  so_far.back() == expected[so_far.size() - 1]);
        });
        output.add(text);
        const size_t alike = std::ranges::mismatch(expected, text).in1 - expected.begin();
        const bool same = alike >= std::min(expected.size(), kCompared);
        values["tokens_alike"].push_back(static_cast<double>(same ? kCompared : alike));
        values["same_text"].push_back(same ? 1 : 0);
        if (call.valid) {
            const ToolCall own = writer.call_in(text);
            values["same_tool"].push_back(own.name == call.name ? 1 : 0);
            values["valid_call"].push_back(own.valid ? 1 : 0);
        }
    }
    Result result;
    result.hashes = {{"inputs", cache_key(prompts)}, {"output", output.finish()}};
    auto& figures = result.edit<Likeness>();
    for (const auto& [name, own] : values) {
        add_mean(name, own, figures.agreement, figures);
        figures.others[name == "same_tool" || name == "valid_call" ? "calls" : "prompts"] =
            static_cast<double>(own.size());
    }
    return result;
}

}  // namespace quantgate
