#include "harness/checks/models/benchmarks.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "harness/checks/models/worker_team.h"
#include "harness/record/flips.h"

namespace quantgate {
namespace {

/// A choice's tokens. Its score is the mean log-probability of those in [from, to).
struct Ending {
    std::vector<Token> tokens;
    int from = 0;
    int to = 0;
};

struct TokenizedTask {
    std::vector<Ending> endings;
    int common = 0;  ///< Tokens that all endings start with.
    /// Where Winogrande scores the choice itself, llama-perplexity takes the second choice's first
    /// token from the logits that follow the whole first sentence.
    bool slips = false;
};

TokenizedTask tokenize_question(Llama& llama, const Question& question) {
    TokenizedTask task;
    for (const Choice& choice : question.choices) {
        const auto tokens = llama.tokenize({}, choice.text).tokens;
        task.endings.push_back(
            {{tokens.begin(), tokens.end()}, 0, static_cast<int>(tokens.size())});
    }
    const std::vector<Token>& first = task.endings.front().tokens;
    task.common = static_cast<int>(first.size());
    for (const Ending& ending : task.endings) {
        task.common = std::min(
            task.common,
            static_cast<int>(std::ranges::mismatch(first, ending.tokens).in1 - first.begin()));
    }
    // Winogrande scores what follows the choice, if both sentences leave enough, and not the full
    // stop.
    const bool winogrande = !question.choices.front().stem.empty();
    const bool after_choice = winogrande && std::ranges::all_of(task.endings, [&](const Ending& e) {
                                  return e.to - task.common > 3;
                              });
    for (size_t i = 0; i < task.endings.size(); ++i) {
        Ending& ending = task.endings[i];
        ending.from =
            after_choice
                ? static_cast<int>(llama.tokenize({}, question.choices[i].stem).tokens.size())
                : task.common;
        ending.to -= winogrande && ending.to - ending.from > 1 ? 1 : 0;
        ending.from = std::max(1, std::min(ending.from, ending.to - 1));
    }
    task.slips = winogrande && task.endings.back().from == task.common;
    return task;
}

/// All in one batch, in which they share the tokens that come before any that is scored.
std::vector<double> score_endings(Worker& worker, const TokenizedTask& task) {
    const std::vector<Ending>& endings = task.endings;
    const int shared = std::min(task.common, std::ranges::min(endings, {}, &Ending::from).from - 1);
    const auto part = [](const Ending& ending, int start, int end) {
        return std::vector(ending.tokens.begin() + start,
                           ending.tokens.begin() + std::max(start, end));
    };
    protocol::DecodeTogether batch{
        {{part(endings.front(), 0, shared), shared, 0, 0, static_cast<int>(endings.size())}}};
    for (int i = 0; i < std::ssize(endings); ++i) {
        const auto& [tokens, from, to] = endings[i];
        batch.pieces.push_back({part(endings[i], shared, to - 1), from - 1 - shared, i, shared});
    }
    worker.call(batch);

    std::vector<double> scores;
    for (int place = shared; const auto& [tokens, from, to] : endings) {
        const protocol::DecodeTogether::Piece& piece = batch.pieces[scores.size() + 1];
        const auto size = static_cast<int>(piece.tokens.size());
        Logits logits;  // from the position before `from` on
        Llama(worker).add_logits(place + piece.first, size - piece.first, logits);
        place += size;
        double sum = 0;
        for (int i = from; i < to; ++i) {
            sum -= nll_of(logits.row(i - from), tokens[i]);
        }
        scores.push_back(sum / std::max(1, to - from));
    }
    return scores;
}

bool are_finite(const std::vector<double>& scores) {
    return std::ranges::all_of(scores, [](double score) { return std::isfinite(score); });
}

}  // namespace

Result perform(const BenchmarkJob& job, Workspace& space) {
    const OpenModel file(job.file, space);
    if (!file.offered()) {
        return not_offered(job.file);
    }
    Llama llama(space.worker);
    space.worker.step("tokenizing the tasks");
    llama.tokenize(file.gguf().paths().front(), " ", false, job.settings.flags);
    std::vector<TokenizedTask> tasks;
    Sha256 tokens;
    Settings settings = job.settings;
    settings.context = 0;
    settings.sequences = 1;
    settings.unified = true;
    for (const Question& question : job.questions) {
        settings.sequences =
            std::max(settings.sequences, static_cast<int>(question.choices.size()));
        for (const Ending& ending :
             tasks.emplace_back(tokenize_question(llama, question)).endings) {
            tokens.add(ending.tokens);
            settings.context = std::max(settings.context, ending.to);
        }
    }
    if (settings.context > trained_context_of(file.source()) &&
        has_learned_positions(file.source())) {
        throw Error("a task has {} tokens, and the model has positions for {}", settings.context,
                    trained_context_of(file.source()));
    }
    std::vector<std::vector<double>> all(tasks.size());
    WorkerTeam(file, settings, true, space)
        .deal(0, static_cast<int>(tasks.size()), [&](Worker& worker, int i) {
            worker.step(fmt::format("scoring task {}", i));
            space.progress(i / static_cast<double>(tasks.size()));
            all[i] = score_endings(worker, tasks[i]);
            return are_finite(all[i]);
        });
    Result result;
    Sha256 output;
    for (size_t i = 0; i < tasks.size(); ++i) {
        const std::vector<double>& scores = all[i];
        if (!are_finite(scores)) {
            return {.status = Status::fault,
                    .cause = "non-finite value",
                    .detail = fmt::format("a logit of task {} is NaN or infinite", i)};
        }
        output.add(scores);
        result.answers += std::cmp_equal(std::ranges::max_element(scores) - scores.begin(),
                                         job.questions[i].answer)
                              ? kRight
                              : kWrong;
    }
    result.figures = scores_of(result.answers);
    if (const auto count = std::ranges::count(tasks, true, &TokenizedTask::slips); count > 0) {
        result.warning =
            fmt::format("llama-perplexity scores a token of {} of these tasks from the "
                        "wrong logits, and so may answer those otherwise",
                        count);
    }
    result.hashes = {{"tokens", tokens.finish()}, {"output", output.finish()}};
    return result;
}

void count_flips(Run& run) {
    for (auto& [id, result] : run.results) {
        const auto reference = result.answers.empty()
                                   ? run.results.end()
                                   : run.results.find(id.scope() / kReference / id.part());
        if (reference != run.results.end() && reference->first != id &&
            !reference->second.answers.empty()) {
            const Flips flips = flips_between(reference->second.answers, result.answers);
            result.edit<TaskScores>().flips_lost = flips.lost;
            result.edit<TaskScores>().flips_won = flips.won;
            result.edit<TaskScores>().accuracy_base = reference->second.as<TaskScores>().accuracy;
        }
    }
}

}  // namespace quantgate
