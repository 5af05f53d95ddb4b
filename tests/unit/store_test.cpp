#include "harness/store/store.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/command.h"
#include "base/error.h"
#include "base/folders.h"
#include "base/table.h"
#include "harness/store/accept.h"
#include "harness/store/format.h"
#include "tests/unit/runs.h"

namespace quantgate {
namespace {

class Store : public testing::Test {
  protected:
    Store() {
        stored.results[kId].warning = "=HYPERLINK(\"x\") 模型";
        save_run(stored, place());
    }

    [[nodiscard]] fs::path place() const { return folder.path() / "run"; }

    /// Saves the run again, edits its tables with sed, and loads it.
    quantgate::Run edited(const std::string& script, const std::string& files = "*.csv") {
        fs::remove_all(place());
        save_run(stored, place());
        EXPECT_EQ(
            run_program({"sh", "-c", R"(cd "$0" && sed -E -i "$1" )" + files, place(), script})
                .status,
            0);
        return load_run(place());
    }

    void expect_refusal(const std::string& script, const std::string& file,
                        const std::string& words) {
        EXPECT_THAT([&] { edited(script, file); },
                    testing::ThrowsMessage<Error>(testing::HasSubstr(words)));
    }

    TemporaryFolder folder{fs::temp_directory_path() / "quantgate-store-"};
    quantgate::Run stored = run_of({0.5, 0.25, 1e-9}, 'a');
};

TEST_F(Store, KeepsEveryValue) {
    const Result result = load_run(place()).results.at(kId);
    EXPECT_EQ(columns_of(result.figures), columns_of(stored.results[kId].figures));
    EXPECT_EQ(result.warning, stored.results[kId].warning);
    EXPECT_EQ(result.chunks.at(2).kld, 1e-9);
    EXPECT_EQ(result.tensors.at("output.weight").error, 0.125);
}

TEST_F(Store, WritesNoFormula) {
    EXPECT_THAT(read_file(place() / "models.csv"), testing::HasSubstr(",\"'=HYPERLINK"));
    EXPECT_THAT(read_file(place() / "models.csv"), testing::HasSubstr(",-0.25,"));
}

TEST_F(Store, ReadsTablesAsWindowsAndSpreadsheetsSaveThem) {
    for (const char* script : {R"(s/$/\r/)", R"(1s/^/\xef\xbb\xbf/)", R"(s/,/\t/g)",
                               R"(s/,/;/g; s/([0-9])\.([0-9])/\1,\2/g)", R"(1s/.*/\U&/)",
                               R"(1s/^/My "best" results\n\n/)", R"(s/$/,,\n,,,/)",
                               R"(s/e-09/E-09/)", R"(:a;N;$!ba;s/\n/\r/g)"}) {
        EXPECT_EQ(to_tables(edited(script)), to_tables(stored)) << script;
    }
}

TEST_F(Store, NamesWhatBroke) {
    expect_refusal("2i<<<<<<< HEAD", "chunks.csv", "chunks.csv:2: a merge conflict marker");
    expect_refusal("s/a{64}/1.23457E+63/", "models.csv", "turned it into a number");
    expect_refusal("s/a{64}//", "models.csv", "lost its sha256");
    expect_refusal("$d", "models.csv", "has 0 rows, but run.csv expects 1");
    expect_refusal("s/31.25/nan/", "models.csv", "ppl is 'nan'");
    expect_refusal("s/,1,/,0,/", "chunks.csv", "missing or repeated");
    expect_refusal("s/^format,3/format,4/", "run.csv", "upgrade");
}

TEST(Accept, ASearchDropsAKnownFaultOnlyIfItRepeatedTheTrial) {
    Result found{
        .id = "search/q4_0/kernels", .type = "q4_0", .kind = Kind::search, .reason = "upstream"};
    Result clean = found;
    found.fail({kCrash});
    found.control.trial = 316;
    const auto status_after = [&](double trials) {
        clean.edit<Counts>().trials = trials;
        const auto with = [](const Result& result) {
            return quantgate::Run{.provenance = {{"seed", "1"}}, .results = {{result.id, result}}};
        };
        return accept(with(found), with(clean), "").results.at(found.id).status;
    };
    EXPECT_EQ(status_after(315), Status::fault);
    EXPECT_EQ(status_after(316), Status::ok);
}

TEST(Csv, DoublesAMillionQuotationMarks) {
    EXPECT_EQ(csv_line({std::string(1'000'000, '"')}), std::string(2'000'002, '"') + "\n");
}

TEST(Scratch, RefusesWorkThatTheDiskCannotHold) {
    try {
        require_space(fs::temp_directory_path(), 1e18, "advice");
        FAIL();
    } catch (const Error& error) {
        EXPECT_THAT(error.what(), testing::HasSubstr("too little disk space"));
    }
}

TEST(Shipped, BaselinesAreAsQuantgateWritesThem) {
    for (const auto& entry : fs::recursive_directory_iterator(resource_folder() / "baselines")) {
        if (entry.path().filename() != "run.csv") {
            continue;
        }
        const fs::path folder = entry.path().parent_path();
        const Fields tables = to_tables(load_run(folder));
        const fs::path kind = folder.parent_path().filename();
        EXPECT_GE(tables.size(), kind == "cpus" || kind == "gpus" ? 3 : 7);
        for (const auto& [name, text] : tables) {
            EXPECT_TRUE(read_file(folder / name) == text) << folder / name;
        }
    }
}

}  // namespace
}  // namespace quantgate
