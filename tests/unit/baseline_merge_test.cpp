// Two branches' baselines, as git's union merge joins them.

#include <gmock/gmock.h>

#include "base/command.h"
#include "base/error.h"
#include "base/folders.h"
#include "base/sha256.h"
#include "base/text.h"
#include "harness/store/accept.h"
#include "harness/store/format.h"
#include "harness/store/store.h"
#include "quant/random.h"

namespace quantgate {
namespace {

class TwoBranches : public testing::Test {
  protected:
    /// The shipped cases of these types in one scope, as a build of that name would give them.
    [[nodiscard]] quantgate::Run measured(const CaseId& scope,
                                          const std::vector<std::string>& types,
                                          const std::string& build) const {
        quantgate::Run run{.provenance = {{"build", build}, {"date", build}},
                           .selection = {.scopes = {scope}, .types = types},
                           .protocols = {{scope, shipped.protocols.at(scope)}}};
        for (auto [id, result] : shipped.results) {
            if (run.selection.covers(id, result.type)) {
                result.hashes["output"] = sha256(id.str() + build);
                for (ChunkRecord& chunk : result.chunks) {
                    chunk.kld *= static_cast<double>(build.size());
                }
                result.chunks.resize(std::min(result.chunks.size(), 16 + build.size()));
                run.results[id] = result;
            }
        }
        return run;
    }

    /// Leaves the merge of the two in `merged`.
    void merge(const quantgate::Run& base, const quantgate::Run& ours,
               const quantgate::Run& theirs) const {
        fs::remove_all(home.path() / "base");
        save_run(base, home.path() / "base");
        for (const auto& [name, run] : {std::pair{"merged", &ours}, {"theirs", &theirs}}) {
            fs::remove_all(home.path() / name);
            save_run(accept(load_run(home.path() / "base"), *run, ""), home.path() / name);
        }
        ASSERT_EQ(run_program({"sh", "-ec",
                               R"(cd "$0"/theirs; for f in *.csv; do touch ../base/$f ../merged/$f;
            git merge-file --union ../merged/$f ../base/$f $f; done)",
                               home.path()})
                      .status,
                  0);
    }

    void accept_into_merged(const quantgate::Run& run) const {
        update_run(merged, run, [&](const quantgate::Run& old) { return accept(old, run, ""); });
    }

    const quantgate::Run shipped =
        load_run(resource_folder() / "baselines/llama-cpp-python-0.3.38");
    TemporaryFolder home{fs::temp_directory_path() / "quantgate-"};
    fs::path merged = home.path() / "merged";
};

TEST_F(TwoBranches, OfDifferentTypesMergeIntoWhatBothAccepted) {
    const std::vector<std::string> scopes = {"kernels", "models/dense", "models/qwen35",
                                             "models/deepseek2"};
    std::vector<std::string> types = split("q4_0 q4_1 q5_0 q5_1 q6_k q8_0 q2_k", ' ');
    for (uint64_t seed = 0; seed < 60; ++seed) {
        Random random(seed);
        const auto any_scope = [&] { return scopes[random.next() % scopes.size()]; };
        for (std::string& type : types) {
            std::swap(type, types[random.next() % types.size()]);
        }
        quantgate::Run base =
            accept(measured("kernels", {"f16"}, "a"), measured("models/dense", {"f16"}, "a"), "");
        for (int i = 0; i < 2; ++i) {
            base = accept(base,
                          measured(CaseId(any_scope()),
                                   {types.begin() + random.between(0, 2), types.end()}, "a"),
                          "");
        }
        const quantgate::Run ours = measured(CaseId(any_scope()), {types[0]}, "bb");
        const quantgate::Run theirs = measured(CaseId(any_scope()), {types[1]}, "ccc");
        if (ours.results.empty() || theirs.results.empty()) {
            continue;
        }
        merge(base, ours, theirs);
        quantgate::Run both = accept(accept(base, ours, ""), theirs, "");
        try {
            const quantgate::Run loaded = load_run(merged);
            both.provenance = loaded.provenance;
            both.selection = loaded.selection;
            both.order = loaded.order;
            EXPECT_TRUE(to_tables(loaded) == to_tables(both)) << seed;
        } catch (const Error& error) {
            ADD_FAILURE() << seed << ": " << error.what();
        }
    }
}

TEST_F(TwoBranches, NeverPutOnesRowsUnderTheOthersProtocolAndAcceptRepairsThem) {
    const quantgate::Run base = accept({}, measured("models/dense", {"q4_0", "q8_0"}, "a"), "");
    quantgate::Run ours = measured("models/dense", {"q4_0", "q8_0"}, "bb");
    ours.protocols["models/dense"]["corpus"] = "another";
    merge(base, ours, measured("models/dense", {"q5_0"}, "a"));
    EXPECT_THAT([&] { load_run(merged); },
                testing::ThrowsMessage<Error>(testing::HasSubstr("Q5_0 was measured under")));
    EXPECT_THAT([&] { accept_into_merged(ours); },
                testing::ThrowsMessage<Error>(testing::HasSubstr("all the cases of models/q5_0")));

    quantgate::Run again = measured("models/dense", {"q5_0"}, "bb");
    again.protocols = ours.protocols;
    accept_into_merged(again);
    EXPECT_EQ(load_run(merged).results.size(), ours.results.size() + again.results.size());
}

TEST_F(TwoBranches, ThatAddUnlikeColumnsAreRefusedUntilTheTableIsAcceptedAnew) {
    const auto with_figure = [&](const char* type, const char* name) {
        quantgate::Run run = measured("kernels", {type}, "a");
        run.results.begin()->second.edit<SweepCounts>().others[name] = 1;
        return run;
    };
    const quantgate::Run whole = measured("kernels", {"q4_0", "q5_0"}, "a");
    merge(accept({}, whole, ""), with_figure("q4_0", "one"), with_figure("q5_0", "other"));
    EXPECT_THROW(load_run(merged), Error);
    EXPECT_THROW(accept_into_merged(with_figure("q4_0", "one")), Error);
    accept_into_merged(whole);
    EXPECT_EQ(load_run(merged).results.size(), whole.results.size());
}

TEST_F(TwoBranches, OfOneTypeAreRefusedUntilItIsAcceptedAnew) {
    const quantgate::Run base = accept({}, measured("models/dense", {"q4_0", "q8_0"}, "a"), "");
    const quantgate::Run ours = measured("models/dense", {"q4_0"}, "bb");
    merge(base, ours, measured("models/dense", {"q4_0"}, "ccc"));
    EXPECT_THROW(load_run(merged), Error);
    accept_into_merged(ours);
    EXPECT_EQ(read_file(merged / "chunks.csv"), to_tables(accept(base, ours, "")).at("chunks.csv"));
}

}  // namespace
}  // namespace quantgate
