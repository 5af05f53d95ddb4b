// Seeded properties of verdicts: a pass needs evidence, and no handling of a run improves on it.

#include <gmock/gmock.h>

#include "base/command.h"
#include "base/error.h"
#include "base/text.h"
#include "harness/report/report.h"
#include "harness/store/store.h"
#include "harness/workflow/change_coverage.h"
#include "harness/workflow/stored.h"
#include "tests/unit/random_runs.h"

namespace quantgate {
namespace {

TEST(NoEvidence, IsNoPass) {
    EXPECT_EQ(decide({}).decision(), Decision::no_verdict);
    EXPECT_EQ(decide({.expectations = {"*"}}).decision(), Decision::no_verdict);
}

TEST(AnyChange, PassesOnlyIfEachRelevantFileRanOrIsExpected) {
    const std::vector<std::string> unrelated =
        split("README.md docs/a.c tools/server/a.cpp .github/ci.yml", ' ');
    const std::vector<std::string> relevant =
        split("ggml/src/a.c ggml/src/ggml-cuda/a.cuh src/a.cpp include/a.h common/a.cpp "
              "tools/quantize/a.cpp "
              "convert_hf_to_gguf.py gguf-py/a.py ggml/CMakeLists.txt unheard-of/a.c .unheard-of",
              ' ');
    const TemporaryFolder home(fs::temp_directory_path() / "quantgate-");
    const auto in_checkout = [&](const std::string& script) {
        ASSERT_EQ(run_program(
                      {"sh", "-ec", "mkdir -p \"$0\"; cd \"$0\"; " + script, home.path() / "repo"})
                      .status,
                  0);
    };
    in_checkout(fmt::format(
        "git init -q; for f in include/llama.h {} {}; do mkdir -p $(dirname $f); echo \"int x; // "
        "$f\" > $f; done; "
        "git add .; git -c user.name=a -c user.email=a@example.invalid commit -qm Start",
        fmt::join(unrelated, " "), fmt::join(relevant, " ")));
    const Repository repository(home.path() / "repo", home.path() / "scratch");
    std::set<bool> verdicts;
    for (uint64_t seed = 0; seed < 40; ++seed) {
        Random random(seed);
        std::set<std::string> wanting;
        std::string script =
            "git reset -q --hard; echo more >> " + unrelated[random.next() % unrelated.size()];
        for (const std::string& path : relevant) {
            if (random.one_in(6)) {
                constexpr std::array kEdits = {"; echo 'int y;' >> {}", "; rm {}",
                                               "; echo '#include <b>' >> {}", "; : > {}"};
                script += fmt::format(fmt::runtime(kEdits.at(random.next() % kEdits.size())), path);
                wanting.insert(path);
            }
        }
        in_checkout(script);
        const ChangeText text =
            read_change(repository, repository.revision("HEAD"), repository.working_tree());
        Evidence evidence{.grounds = Grounds::cases};
        SourceChange change{text.uncounted};
        for (const EditedFile& file : text.files) {
            ChangedFile& traced = change.files.emplace_back(ChangedFile{file.path});
            const int fate = random.between(0, 3);
            (fate == 0   ? traced.not_executed
             : fate == 1 ? traced.not_traced
             : fate == 2 ? traced.not_compiled[{"CUDA"}]
                         : traced.executed) = file.lines;
            wanting.erase(fate == 3 ? file.path : "");
        }
        for (const std::string& path : relevant) {
            if (random.one_in(3)) {
                wanting.erase(evidence.expectations.emplace_back(path));
            }
        }
        evidence.source_change = change;
        EXPECT_EQ(decide(evidence).passed(), wanting.empty()) << script;
        verdicts.insert(wanting.empty());
    }
    EXPECT_EQ(verdicts.size(), 2);
}

/// One preset on four models, and a kernel. The change is of a random kind and size.
std::pair<quantgate::Run, quantgate::Run> random_change(Random& random) {
    quantgate::Run before{.provenance = {{"build", "b"}, {"scored_in_suite", "4"}}};
    const auto add = [&](Kind kind, const CaseId& id) {
        Result& result = before.results[id] = {.id = id, .type = "Q4_0", .kind = kind};
        result.hashes = {{"logits", std::string(64, 'a')}};
        before.protocols[id.scope()] = {{"chunks", "8"}};
        before.selection.scopes.push_back(id.scope());
        for (int i = 0; kind == Kind::score && i < 8; ++i) {
            result.chunks.push_back({3, 0.015625, 0.5, 1});
            result.tensors["w"] = {"q4_0", std::string(64, 'c'), 0.125, 0};
        }
    };
    add(Kind::kernel, "kernels/q4_0/matmul/exact");
    for (const char* model : {"a", "b", "c", "d"}) {
        add(Kind::score, CaseId(Family::models, model, "Q4_0"));
    }
    quantgate::Run after = before;
    const bool requantized = random.one_in(2);
    const double rise = random.pick({0, 0, 10, 20, 60}) / 100.0;
    const double noise = random.pick({0, 1, 30, 90}) / 100.0;
    for (auto& [id, result] : after.results) {
        result.hashes["logits"] = std::string(64, 'b');
        for (ChunkRecord& chunk : result.chunks) {
            chunk.kld *= 1 + rise + noise * random.sign();
            result.tensors["w"] = requantized
                                      ? TensorRecord{"q4_0", std::string(64, 'd'), 0.125, 1.5}
                                      : result.tensors["w"];
        }
        if (random.one_in(30)) {
            (random.one_in(2) ? result : before.results[id]).fail({"crash", ""});
        }
    }
    return {before, after};
}

TEST(AnyVerdict, IsNoBetterOnceStoredShardedMergedOrRendered) {
    const TemporaryFolder home(fs::temp_directory_path() / "quantgate-");
    std::map<Decision, int> seen;
    for (uint64_t seed = 0; seed < 80; ++seed) {
        Random random(seed);
        const auto [before, after] = random_change(random);
        const std::optional<SourceChange> change =
            random.one_in(8)
                ? std::optional(SourceChange{{{.path = "a.py", .uncounted = "no", .built = false}}})
                : std::nullopt;
        const DiffOptions options{.strict = random.one_in(10)};
        const auto store = [&, &before = before](quantgate::Run run, const std::string& name) {
            Evidence evidence = compare_runs(&before, run, options);
            evidence.source_change = change;
            return decide(store_judged(home.path() / name, evidence, run));
        };
        const Diff whole = store(after, "whole");
        ++seen[whole.decision()];

        Request merging;
        for (int shard = 1; shard <= 3; ++shard) {
            quantgate::Run part = after;
            part.selection.shard = shard;
            part.selection.shards = 3;
            std::erase_if(part.results, [&](const auto& entry) {
                return !part.selection.covers(entry.first, "Q4_0");
            });
            store(part, std::to_string(shard));
            merging.inputs.push_back(home.path() / std::to_string(shard));
        }
        const Diff merged = decide(merge_command(merging));
        EXPECT_TRUE(whole.passed() || !merged.passed()) << seed;
        EXPECT_EQ(decide(report_command({.run = home.path() / "whole"})).decision(),
                  whole.decision())
            << seed;
        save_run(before, home.path() / "before");
        EXPECT_EQ(decide(diff_command({.baseline = home.path() / "before",
                                       .run = home.path() / "whole",
                                       .criteria = {.strict = options.strict}}))
                      .decision(),
                  whole.decision())
            << seed;
        for (const std::string& report :
             {text_report(whole, {}), markdown_report(whole, {}), html_report(whole)}) {
            EXPECT_EQ(contains(report, "PASS"), whole.passed()) << seed;
        }
        EXPECT_EQ(contains(json_report(whole), R"("verdict": "pass")"), whole.passed()) << seed;
        EXPECT_EQ(contains(junit_report(whole), R"(failures="0" errors="0")"), whole.passed())
            << seed;
    }
    for (const Decision decision : {Decision::pass, Decision::fail, Decision::no_verdict}) {
        EXPECT_GT(seen[decision], 10);
    }
}

}  // namespace
}  // namespace quantgate
