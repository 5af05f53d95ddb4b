#include "harness/run/quiz_cases.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/sha256.h"
#include "harness/run/codec.h"
#include "harness/stats/flips.h"
#include "harness/worker/timesheet.h"

namespace quantgate {
namespace {

/// A choice's tokens. Its score is the mean log-probability of those in [from, to).
struct Ending {
    std::vector<Token> tokens;
    int from = 0;
    int to = 0;
};

struct Fork {
    std::vector<Ending> endings;
    int common = 0;  ///< Tokens that all endings start with.
    /// Where Winogrande scores the choice itself, llama-perplexity takes the second choice's first
    /// token from the logits that follow the whole first sentence. Published scores have that slip.
    bool slips = false;
};

Fork tokenize_question(Llama& llama, const Question& question) {
    Fork fork;
    for (const Choice& choice : question.choices) {
        const auto tokens = llama.tokenize(nullptr, choice.text).tokens;
        fork.endings.push_back(
            {{tokens.begin(), tokens.end()}, 0, static_cast<int>(tokens.size())});
    }
    const std::vector<Token>& first = fork.endings.front().tokens;
    fork.common = static_cast<int>(first.size());
    for (const Ending& ending : fork.endings) {
        fork.common = std::min(
            fork.common,
            static_cast<int>(std::ranges::mismatch(first, ending.tokens).in1 - first.begin()));
    }
    // Winogrande scores what follows the choice, if both sentences leave enough, and not the full
    // stop.
    const bool winogrande = !question.choices.front().stem.empty();
    const bool after_choice = winogrande && std::ranges::all_of(fork.endings, [&](const Ending& e) {
                                  return e.to - fork.common > 3;
                              });
    for (size_t i = 0; i < fork.endings.size(); ++i) {
        Ending& ending = fork.endings[i];
        ending.from =
            after_choice
                ? static_cast<int>(llama.tokenize(nullptr, question.choices[i].stem).tokens.size())
                : fork.common;
        ending.to -= winogrande && ending.to - ending.from > 1 ? 1 : 0;
        ending.from = std::max(1, std::min(ending.from, ending.to - 1));
    }
    fork.slips = winogrande && fork.endings.back().from == fork.common;
    return fork;
}

std::vector<double> score_endings(Llama& llama, const Fork& fork) {
    std::vector<double> scores;
    int kept = 0;  // of the shared tokens, in the cache
    std::optional<double> slipped;
    for (const auto& [tokens, from, to] : fork.endings) {
        kept = std::min(kept, from - 1);
        const int start = kept > 0 && llama.rewind(kept) ? kept : 0;
        const bool feeds_slip = fork.slips && scores.empty();
        const int end = feeds_slip ? static_cast<int>(tokens.size()) : to - 1;
        if (start < end) {
            const BuildTime booked;
            llama.decode(std::span(tokens).subspan(start, end - start), start, from - 1 - start);
            kept = std::min(fork.common, end);
        }
        double sum = 0;
        for (int i = from; i < to; ++i) {
            sum -= i == from && slipped ? *slipped : nll_of(llama.logits(i - 1 - start), tokens[i]);
        }
        scores.push_back(sum / std::max(1, to - from));
        if (const Ending& next = fork.endings.back(); feeds_slip && next.from < next.to) {
            slipped = nll_of(llama.logits(end - 1 - start), next.tokens[next.from]);
        }
    }
    return scores;
}

Result take_quiz(Worker& worker, const Subject& subject, const PresetFile& file,
                 const std::vector<Question>& questions) {
    Llama& llama = worker.start().llama();
    worker.pulse().step("tokenizing the tasks");
    llama.tokenize(subject.spec.file.c_str(), std::string_view(" "));
    std::vector<Fork> forks;
    Sha256 tokens;
    Settings settings = subject.settings;
    for (const Question& question : questions) {
        for (const Ending& ending :
             forks.emplace_back(tokenize_question(llama, question)).endings) {
            tokens.add(ending.tokens);
            settings.context = std::max(settings.context, ending.to);
        }
    }
    if (settings.context > subject.trained_context &&
        subject.file->find("position_embd.weight") != nullptr) {
        throw Error("a task has {} tokens, and the model has positions for {}", settings.context,
                    subject.trained_context);
    }
    file.load(settings);
    Result result;
    Sha256 output;
    for (size_t i = 0; i < forks.size(); ++i) {
        worker.pulse().step(fmt::format("scoring task {}", i));
        worker.pulse().set_done(static_cast<double>(i) / static_cast<double>(forks.size()));
        const std::vector<double> scores = score_endings(llama, forks[i]);
        if (!std::ranges::all_of(scores, [](double score) { return std::isfinite(score); })) {
            return {.status = Status::fault,
                    .cause = "non-finite value",
                    .detail = fmt::format("a logit of task {} is NaN or infinite", i)};
        }
        output.add(scores);
        result.answers +=
            std::cmp_equal(std::ranges::max_element(scores) - scores.begin(), questions[i].answer)
                ? kRight
                : kWrong;
    }
    const Accuracy accuracy = accuracy_of(result.answers);
    result.metrics = {{"tasks", static_cast<double>(forks.size())},
                      {"accuracy", accuracy.estimate},
                      {"accuracy_low", accuracy.low},
                      {"accuracy_high", accuracy.high}};
    result.hashes = {{"tokens", tokens.finish()}, {"output", output.finish()}};
    return result;
}

}  // namespace

Case quiz_case(const Subject& subject, const Offer& offer, const std::string& preset,
               const std::string& quiz) {
    const std::vector<Question>& questions = subject.quizzes.at(quiz);
    Case planned =
        file_case(subject, offer, preset, quiz, 0.03 * static_cast<double>(questions.size()),
                  [&](Worker& worker, const PresetFile& file) {
                      return take_quiz(worker, subject, file, questions);
                  });
    if (questions.empty()) {
        planned.task.cost = 0.01;
        planned.task.body = [name =
                                 subject.spec.quizzes.at(quiz).file.filename().string()](Worker&) {
            return encode(Result{
                .status = Status::skipped,
                .detail =
                    name + " is not in quantgate's data folder; scripts/fetch-hellaswag gets it"});
        };
    }
    planned.margins = {{"margin_accuracy", subject.margins(preset).at("margin_accuracy")}};
    return planned;
}

void count_flips(Run& run) {
    for (auto& [id, result] : run.results) {
        const auto reference =
            result.answers.empty()
                ? run.results.end()
                : run.results.find(
                      fmt::format("{}/{}{}", scope_of(id), kReference, id.substr(id.rfind('/'))));
        if (reference != run.results.end() && reference->first != id &&
            !reference->second.answers.empty()) {
            const Flips flips = flips_between(reference->second.answers, result.answers);
            result.metrics["flips_lost"] = flips.lost;
            result.metrics["flips_won"] = flips.won;
            result.metrics["accuracy_base"] = reference->second.metrics.at("accuracy");
        }
    }
}

}  // namespace quantgate
