#include "harness/source/borrowing.h"

#include <fmt/ranges.h>

#include "base/command.h"
#include "tests/cli/fixture.h"

namespace quantgate {
namespace {

TEST(Borrowing, AnObjectComesFromTheUsersCcacheOnlyIfItsCodeIsTheSame) {
    const TemporaryFolder folder(fs::temp_directory_path() / "borrowing-");
    const fs::path tree = folder.path() / "tree";
    setenv("CCACHE_DIR", (folder.path() / "theirs").c_str(), 1);
    const auto must = [&](const std::string& script) {
        const CommandResult result =
            run_program({"env", "-C", folder.path().string(), "bash", "-ec", script});
        EXPECT_EQ(result.status, 0) << result.output;
        return result.output;
    };
    // The compiler logs each time that it compiles.
    must(R"(mkdir -p checkout/build tree/binary; touch checkout/build/CMakeCache.txt
        printf '#!/bin/sh\ncase "$*" in -E*) ;; *) echo >>%s/log;; esac; exec gcc "$@"' $PWD >gcc
        chmod +x gcc; echo 'int one = 1;' >checkout/a.h
        printf '#include "a.h"\nconst char* file = __FILE__;' >checkout/a.c; cp -r checkout tree/source
        ccache $PWD/gcc -MD -MT a.o -MF a.o.d -o a.o -c $PWD/checkout/a.c)");
    const std::string state = "find theirs -type f | sort | xargs sha256sum";
    const std::string before = must(state);
    start_borrowing(tree, folder.path() / "checkout");
    const auto compilations = [&] {
        return std::stoi(must(fmt::format(
            R"(rm -rf tree/ccache; top=$PWD; cd tree/binary
            CCACHE_DIR=$top/tree/ccache CCACHE_NODIRECT=1 LC_ALL=C {} ccache $top/gcc -MD -MT a.o \
                -MF a.o.d -o a.o -c $top/tree/source/a.c; wc -l <$top/log)",
            fmt::join(borrowing_variables(tree), " "))));
    };
    EXPECT_EQ(compilations(), 1);
    must("cmp a.o tree/binary/a.o");
    EXPECT_THAT(read_file(tree / "binary/a.o.d"), HasSubstr("tree/source/a.h"));
    EXPECT_THAT(read_file(tree / "binary/a.o.d"), Not(HasSubstr("checkout")));

    must("echo 'int one = 2;' >tree/source/a.h");
    EXPECT_EQ(compilations(), 2);
    must("cp checkout/a.h tree/source");
    stop_borrowing(tree);
    EXPECT_EQ(compilations(), 3);
    must("cmp a.o tree/binary/a.o");
    EXPECT_EQ(must(state), before);
    unsetenv("CCACHE_DIR");
}

}  // namespace
}  // namespace quantgate
