// doctor -m, on sound models and with faults planted in a kernel, a graph and a file.

#include "tests/cli/fixture.h"

namespace quantgate {
namespace {

class Doctor : public Cli {
  protected:
    void SetUp() override { NEEDS("builds/current"); }

    void quantize(const std::string& model, const std::string& preset) const {
        must(fmt::format("$BUILDS/9222/bin/llama-quantize --pure $REFERENCE/{}.gguf m.gguf {} >&2",
                         model, preset));
    }

    /// Expects that exit status.
    [[nodiscard]] std::string examine(const std::string& arguments, int status,
                                      const std::string& plant = "") const {
        const Finished finished =
            shell(fmt::format("LD_LIBRARY_PATH=$BINARY/tests LD_PRELOAD=libplants.so "
                              "QUANTGATE_PLANT={} quantgate doctor --out out {}{}",
                              plant, arguments, kCurrent));
        EXPECT_EQ(finished.status, status) << arguments << finished.out << finished.err;
        return finished.out;
    }

    /// The reproducer's exit status with the fault. It must pass without.
    [[nodiscard]] int reproduce(const std::string& plant) const {
        must("B=$BUILDS/current; cc out/*.c -I$B/source/vendor/llama.cpp/ggml/include -L$B/bin "
             "-Wl,-rpath,$B/bin -lggml -lggml-base -lm; ./a.out; rm -r out");
        return shell("LD_LIBRARY_PATH=$BINARY/tests LD_PRELOAD=libplants.so QUANTGATE_PLANT=" +
                     plant + " ./a.out; exit $?")
            .status;
    }
};

TEST_F(Doctor, FindsNothingInASoundBuildAndFile) {
    for (const char* model : {"dense", "moe", "gpt-oss", "deepseek2", "qwen35"}) {
        EXPECT_THAT(examine(fmt::format("-m $REFERENCE/{}.gguf", model), 0), HasSubstr("no fault"));
    }
    quantize("moe", "Q3_K");
    EXPECT_THAT(examine("-m m.gguf -ctk q4_0 -ctv iq4_nl -ub 16", 0), HasSubstr("Chinese"));
    EXPECT_FALSE(fs::exists(path("out")));
}

TEST_F(Doctor, NamesAWrongKernelAndTheSwitchThatAvoidsIt) {
    quantize("dense", "Q4_0");
    EXPECT_THAT(
        examine("-m m.gguf", 1, "repack"),
        testing::ContainsRegex(R"(MUL_MAT of q4_0 wrongly.*in a batch.*q4_0 \[256, 256\])"
                               R"(  blk.0.attn_q.*cured by.*--no-repack.*not by.*-fa off)"));
    EXPECT_THAT(must("cat out/*.md"), testing::AllOf(HasSubstr("sha256"), Not(HasSubstr("/tmp"))));
    EXPECT_EQ(reproduce("repack"), 1);

    quantize("dense", "Q5_0");
    EXPECT_THAT(examine("-m m.gguf", 1, "long-rows"),
                testing::ContainsRegex("token by token.*blk.0.ffn_down"));
    EXPECT_EQ(reproduce("long-rows"), 1);
    EXPECT_THAT(examine("-m m.gguf", 1, "kernel-crash"), HasSubstr("hangs in MUL_MAT of q5_0"));
    EXPECT_EQ(reproduce("kernel-crash"), 134);
    EXPECT_THAT(examine("-m m.gguf -ctk q5_0", 1, "store"),
                testing::ContainsRegex("SET_ROWS of q5_0.*cured by  -ctk f16"));
    EXPECT_EQ(reproduce("store"), 1);
}

TEST_F(Doctor, TellsAWrongGraphFromAWrongOperation) {
    EXPECT_THAT(examine("-m $REFERENCE/gpt-oss.gguf", 1, "rope-kind"),
                HasSubstr("graph for this model differs"));
}

TEST_F(Doctor, SaysWhenTheFileIsAtFault) {
    quantize("dense", "Q8_0");
    const std::string overwrite = " | dd of=bad.gguf bs=4096 seek=300 conv=notrunc";
    for (const auto& [damage, words] : std::map<std::string, std::string>{
             {"head -c 16384 /dev/zero" + overwrite, "only zeros in rows"},
             {R"(head -c 99 /dev/zero | tr '\0' '\377')" + overwrite, "NaN or infinity in row"},
             {"truncate -s -999 bad.gguf", "cannot be read"},
             {"$DATA/venv/bin/python $ROOT/tests/python/set_metadata.py $REFERENCE/dense.gguf "
              "bad.gguf llama.attention.layer_norm_rms_epsilon=1e4",
              "hardly better than the same words shuffled"}}) {
        must("cp m.gguf bad.gguf; " + damage);
        EXPECT_THAT(examine("-m bad.gguf", 1),
                    testing::AllOf(HasSubstr("the file is at fault"), HasSubstr(words)));
    }
}

}  // namespace
}  // namespace quantgate
