// Kinds of build, the installed program, and ctest in another project.

#include "base/text.h"
#include "tests/cli/fixture.h"

namespace quantgate {
namespace {

const std::string kQ5 =
    " --types q5_0 --filter '*/matmul/exact' --filter '*/normal/none' --filter models/moe/Q5_0";

TEST_F(Cli, AStaticBuildGivesTheSharedOnesBits) {
    NEEDS("builds/static");
    const Finished shared = gate("run --chunks 2 --build $BUILDS/native" + kQ5);
    const Finished linked = gate("run --chunks 2 --build $BUILDS/static" + kQ5);
    EXPECT_EQ(linked.status, 0) << linked.err;
    EXPECT_EQ(linked.signature, shared.signature);
}

TEST_F(Cli, EachCpuVariantIsADevice) {
    NEEDS("builds/variants");
    const std::string check = "check --build $BUILDS/variants --suite kernels --filter "
                              "'*/q5_0/matmul/ordinary' --device ";
    std::set<std::string> signatures;
    for (const std::string& variant :
         split(must("quantgate list devices --build $BUILDS/variants | grep ^cpu-"), '\n')) {
        const Finished result = gate(check + variant);
        EXPECT_EQ(result.status, 0) << result.err;
        signatures.insert(result.signature);
    }
    EXPECT_EQ(signatures.size(), 2) << "the variants sum in different orders";
    EXPECT_TRUE(signatures.contains(gate(check + "cpu").signature));
}

TEST_F(Cli, AMovedPrefixKeepsTheBackendsOfItsBackendDir) {
    NEEDS("builds/variants");
    must(R"(source=$BUILDS/native/source/vendor/llama.cpp
        mkdir -p prefix/{include,lib/cmake/ggml,libexec/backends}
        cp $source/include/*.h $source/ggml/include/*.h prefix/include
        cp -P $BUILDS/variants/bin/*.so* prefix/lib
        mv prefix/lib/libggml-cpu-* prefix/libexec/backends)");
    const std::string check = "check --build prefix --suite kernels --filter '*/q5_0/matmul/exact'";
    EXPECT_EQ(gate(check).status, 2);
    write_file(path("prefix/lib/cmake/ggml/ggml-config.cmake"),
               "set(GGML_BACKEND_DIR \"/opt/llama/libexec/backends\")\n");
    const Finished result = gate(check);
    EXPECT_EQ(result.status, 0) << result.err;
}

TEST_F(Cli, AReleaseArchiveNeedsItsOwnHeaders) {
    NEEDS("builds/variants");
    must("mkdir release; cp -P $BUILDS/variants/bin/*.so* release");
    const std::string check =
        "check --build release --suite kernels --filter '*/q5_0/matmul/exact'";
    EXPECT_THAT(gate(check).err, HasSubstr("give --headers"));
    EXPECT_THAT(gate(check + " --headers $BUILDS/8224").err, HasSubstr("of another version"));
    const Finished result = gate(check + " --headers $BUILDS/native/source/vendor/llama.cpp");
    EXPECT_EQ(result.status, 0) << result.err;
}

TEST_F(Cli, TheDebianPackageCarriesAllThatARunNeeds) {
    must("cpack --config $BINARY/CPackConfig.cmake -B . >&2 && dpkg-deb -x quantgate_*.deb root");
    EXPECT_THAT(must("root/usr/bin/quantgate doctor"),
                HasSubstr("root/usr/share/quantgate/baselines"));
    EXPECT_THAT(must("root/usr/bin/quantgate check --speed -t 1 --filter models/moe/Q8_0"),
                HasSubstr("moe/Q8_0/prompt"));
    EXPECT_THAT(
        shell("root/usr/bin/quantgate check --verbose --filter kernels/q4_1/matmul/large").out,
        HasSubstr("shrunk to"));
}

TEST_F(Cli, AnOutsideProjectsCtestFailsOn8224AndPassesOn9222) {
    NEEDS("builds/8224");
    write_file(path("CMakeLists.txt"), R"(
        cmake_minimum_required(VERSION 3.16)
        project(fork NONE)
        enable_testing()
        find_package(quantgate QUIET)
        if(quantgate_FOUND)
            quantgate_add_tests(BUILD ${LLAMA} SUITE quantizers ARGS --types iq4_nl,q8_0)
        endif())");
    must("cmake -B without -DCMAKE_DISABLE_FIND_PACKAGE_quantgate=ON");
    must(R"(cmake --install $BINARY --prefix prefix
        for build in 8224 9222 nowhere; do cmake -B $build -DCMAKE_PREFIX_PATH="$PWD/prefix" -DLLAMA=$BUILDS/$build || exit; done)");
    EXPECT_THAT(must("ctest --test-dir 9222 -j2 -L main -L quantizers"),
                HasSubstr("0 tests failed out of 2"));
    const Finished old = shell("ctest --test-dir 8224 -j2");
    EXPECT_NE(old.status, 0);
    EXPECT_THAT(old.out, HasSubstr("quantgate.quantizers.iq4_nl (Failed)"));
    EXPECT_THAT(must("ctest --test-dir 8224 -R q8"), HasSubstr("0 tests failed out of 1"));
    EXPECT_THAT(shell("ctest --test-dir nowhere -R q8_0 --output-on-failure").out,
                HasSubstr("is not a folder"));
    EXPECT_THAT(must("cmake --build 9222 --target quantgate-accept >&2; ctest --test-dir 9222 -V"),
                HasSubstr("/quantgate-baselines"));
}

}  // namespace
}  // namespace quantgate
