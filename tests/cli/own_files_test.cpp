// quantgate removes only what it made.

#include "tests/cli/fixture.h"

namespace quantgate {
namespace {

const std::string kKnownFault = " --suite kernels --filter kernels/q4_1/matmul/large";

TEST_F(Cli, ACacheOnTheUsersDiskLosesNoneOfTheirFiles) {
    own_cache();
    must(
        R"(mkdir -p cache/{scratch/{results,run-Ab12Cd},entries/notes,reproducers/0123456789ab}; cd cache
        for file in scratch/{thesis,results/a,run-Ab12Cd/b} reproducers/{mine.c,0123456789ab/mine.c} \
            entries/{list,partial-results,notes/c,$(echo mine | sha256sum | cut -c1-64)}; do echo mine > $file; done
        find . -exec touch -d yesterday {} +; cp -r . ../before)");
    must("quantgate doctor; quantgate run --disk-budget 0" + kKnownFault);
    must("ls cache/reproducers/*/kernels-*.c; quantgate cache trim; quantgate cache clear");
    must("diff -r before cache");
}

TEST_F(Cli, WhatAKilledRunLeftIsRemoved) {
    own_cache();
    must(R"(quantgate run --suite models & pid=$!
        until ls cache/scratch/*/* >&2; do sleep 0.1; done; kill -9 $pid; wait $pid || true
        touch -d yesterday cache/scratch/*)");
    // The lock lasts until the last of the run's processes has gone.
    must("flock cache/scratch/* touch -d yesterday cache/scratch/*; quantgate cache clear");
    EXPECT_EQ(must("ls -A cache/scratch"), "");
}

TEST_F(Cli, ReplacingARunKeepsTheUsersFilesAmongItsOwn) {
    must("quantgate run --out run" + kKnownFault + "; ls run/reproducers/kernels-*.c");
    must(R"(mkdir -p run/{imatrices,reproducers/work,empty}
        for file in imatrices/dense.dat reproducers/{fix.c,work/a.out} README; do echo mine > run/$file; done)");
    must("quantgate run --out run --suite quantizers --filter '*/q4_0/format'");
    EXPECT_EQ(must("cd run; find . -type f ! -name '*.csv' -o -empty | LC_ALL=C sort"),
              "./README\n./empty\n./imatrices/dense.dat\n./reproducers/fix.c\n"
              "./reproducers/work/a.out\n");
}

TEST_F(Cli, InstallingABuildSparesAFolderOfItsName) {
    const Finished refused = shell(R"(mkdir -p data/builds/9222; echo mine > data/builds/9222/notes
        QUANTGATE_DATA=data $ROOT/scripts/install-llama 9222)");
    EXPECT_THAT(refused.err, HasSubstr("was not installed by this script"));
    EXPECT_EQ(read_file(path("data/builds/9222/notes")), "mine\n");
}

}  // namespace
}  // namespace quantgate
