// quantgate.exe, and a whole build for Windows, under Wine.

#include "tests/cli/fixture.h"

namespace quantgate {
namespace {

TEST_F(Cli, QuantgateExeBuildsAndJudgesStoredRunsAsOnLinux) {
    const std::string diff = " diff run baseline --format csv | cut -d, -f1-3";
    const std::string own = must(R"sh(tree=$BINARY/tests/windows-quickly
        cmake -S $ROOT -B $tree --toolchain $ROOT/cmake/windows/mingw.cmake -DCMAKE_UNITY_BUILD=ON \
            -DCMAKE_BUILD_TYPE=None -DCMAKE_CXX_FLAGS=-Og >&2
        cmake --build $tree >&2; cp -r $ROOT/tests/released/1adc1db/{run,baseline} .
        WINEDEBUG=-all WINEPREFIX=$DATA/wine wine $tree/quantgate.exe)sh" +
                                 diff);
    EXPECT_THAT(own, HasSubstr("models/mine/Q8_0,Q8_0,identical"));
    EXPECT_EQ(own, must("quantgate" + diff));
}

class OnWindows : public Cli {
  protected:
    void SetUp() override {
        must(R"sh(tree=$BINARY/tests/windows
            cmake -S $ROOT -B $tree --toolchain $ROOT/cmake/windows/mingw.cmake -DCMAKE_UNITY_BUILD=ON
            cmake --build $tree --parallel $(nproc); cmake --install $tree --prefix 'für 中文 🦙'
            x86_64-w64-mingw32-gcc-posix -municode $ROOT/tests/cli/host_compiler.c -o c++.exe
            cp -r "$($ROOT/scripts/install-llama windows)/installed" bü1; cp -r bü1 bü2
            cat > exe <<END
#!/bin/sh
export LC_ALL=C.UTF-8 WINEDEBUG=-all WINEPREFIX=$DATA/wine QUANTGATE_CACHE='caché 🦙'
export WINEPATH='Z:/usr/lib/gcc/x86_64-w64-mingw32/12-posix;Z:/usr/x86_64-w64-mingw32/lib'
exec wine 'für 中文 🦙/bin/quantgate.exe' "\$@"
END
            chmod +x exe)sh");
    }
};

const std::string kSample = " --filter 'quantizers/q4_0/*' --filter 'kernels/q4_0/matmul/*' "
                            "--filter files/DeepSeek-V2-Lite/Q4_0 --filter "
                            "files/options/keep-split --filter models/dense/Q4_0";

TEST_F(OnWindows, CheckAndCompareJudgeAsOnLinux) {
    const std::string own = must("./exe check --build bü1 --out 'ausführung'" + kSample);
    const Finished on_linux = gate("check --build bü1 --baseline ausführung --strict" + kSample);
    EXPECT_EQ(on_linux.status, 0) << on_linux.out;
    EXPECT_THAT(own, testing::AllOf(HasSubstr(on_linux.signature), Not(HasSubstr("\r"))));
    must("./exe accept ausführung --baseline 基线; ./exe accept ausführung --baseline 基线");
    EXPECT_EQ(gate("diff 基线 ausführung --strict").status, 0);

    const std::string compare = "./exe compare --strict --before bü1 --after bü2" + kSample;
    EXPECT_EQ(shell(compare).status, 0);
    must("cp bü1/bin/ggml.dll bü2/bin/ggml-cpu.dll");
    EXPECT_EQ(shell(compare).status, 2);
}

TEST_F(OnWindows, TheWholeGatePassesAndItsSurveyOutlivesCrashes) {
    const Finished whole = gate("check --build bü1");
    EXPECT_EQ(whole.status, 0) << whole.out.substr(0, 2000);
    EXPECT_EQ(whole.cases.at("kernels/q8_0/operations").outcome, "identical");
}

TEST_F(OnWindows, EvalScoresCrlfTextUnderAnyNameAsOnLinux) {
    must(R"(cp $REFERENCE/dense.gguf modèle.gguf; sed 's/$/\r/' $REFERENCE/evaluation.txt > 文本.txt
        iconv -f UTF-8 -t UTF-16 文本.txt > wide.txt
        $BUILDS/9222/bin/llama-quantize modèle.gguf 🦙.gguf Q4_0)");
    const std::string eval =
        "eval --build bü1 --reference modèle.gguf -m 🦙.gguf --chunks 3 -f ";
    must("./exe " + eval + "文本.txt --out a; ./exe " + eval +
         "wide.txt --encoding UTF-16 --out b");
    const Finished on_linux = gate(eval + "$REFERENCE/evaluation.txt --baseline a --strict");
    EXPECT_EQ(on_linux.status, 0) << on_linux.out;
    const Finished stored = gate("diff a b --strict");
    EXPECT_EQ(stored.status, 0);
    const double kld = on_linux.cases.at("models/custom/Q4_0").metrics.at("kld_mean");
    EXPECT_NEAR(stored.cases.at("models/custom/Q4_0").metrics.at("kld_mean"), kld, 1e-6 * kld);
}

}  // namespace
}  // namespace quantgate
