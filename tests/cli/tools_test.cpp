// llama.cpp's programs that make a file, each with planted faults.

#include "tests/cli/repository.h"

namespace quantgate {
namespace {

using testing::ElementsAre;

/// Has a build `own`, whose tools are scripts that may change their arguments.
class WithTools : public Cli {
  protected:
    void SetUp() override { must("mkdir -p own/bin; ln -s $BUILDS/9222/{include,lib} own"); }

    /// `edit` is for sed, and is applied to the line of arguments.
    void wrap(const std::string& tool, const std::string& edit) const {
        must(fmt::format(R"sh(cat > own/bin/{0} <<END
#!/bin/sh
set -f; exec $BUILDS/9222/bin/{0} \$(printf '%s\n' "\$*" | sed '{1}')
END
            chmod +x own/bin/{0})sh",
                         tool, edit));
    }
};

TEST_F(WithTools, LlamaQuantizeMustDoWhatItsOptionsSay) {
    const std::string options =
        " --build own --suite tools --filter 'tools/quantize/*-weights' --filter "
        "'tools/quantize/override-kv' --filter 'tools/quantize/keep-split'";
    wrap("llama-quantize", "");
    ASSERT_EQ(gate("run --out sound" + options).status, 0);
    for (const auto& [edit, name, words] :
         {std::tuple{"s/--exclude-weights ffn_up//", "exclude-weights",
                     "llama-quantize writes blk.0.ffn_up.weight as q4_K"},
          {"s/int:7/int:8/", "override-kv", "a.int is 8 (u32), and was 7 (u32)"},
          {"s/--keep-split/--keep-whole/", "keep-split", "the tool refuses"}}) {
        wrap("llama-quantize", edit);
        const Finished result = gate("check --baseline sound" + options);
        const std::string id = std::string("tools/quantize/") + name;
        EXPECT_THAT(result.failing(), ElementsAre(id));
        EXPECT_THAT(result.cases.at(id).detail, HasSubstr(words));
    }
}

TEST_F(WithTools, LlamaImatrixMustGatherWhatTheIndependentPassDoes) {
    const std::string run = "run --build own --suite tools --filter 'tools/imatrix/*'";
    wrap("llama-imatrix", "");
    const Finished sound = gate(run);
    EXPECT_EQ(sound.status, 0);
    EXPECT_EQ(sound.types({"skipped"}).size(), 0);
    // One sequence of the second batch is lost, and so is a file that is to be merged.
    wrap("llama-imatrix", "s/6 -b 256/5 -b 256/; s/,[^ ]*$//");
    EXPECT_THAT(gate(run).failing(),
                ElementsAre("tools/imatrix/deepseek2-sequences", "tools/imatrix/dense-sequences",
                            "tools/imatrix/gpt-oss-sequences", "tools/imatrix/merge",
                            "tools/imatrix/moe-sequences", "tools/imatrix/qwen35-sequences"));
}

TEST_F(InRepository, GgufPysQuantizersAreHeldToGgmlsWhenTheyChange) {
    must("cp -r $BUILDS/current/source/vendor/llama.cpp/gguf-py repo; git -C repo add .");
    commit("Add gguf-py");
    const auto compare = [&](const std::string& edit, int status) {
        must("cd repo; git checkout -q .; sed -i '" + edit + "' gguf-py/gguf/quants.py");
        return report("compare --before HEAD --types q4_0,q5_K", status).dump();
    };
    EXPECT_THAT(compare("s/np.float32(8.5)/np.float32(8.49)/", 1), HasSubstr("gguf-py quantizes"));
    EXPECT_THAT(compare("/^class Q5_K/,/^class/s/np.uint8(0x01)/np.uint8(0x03)/", 1),
                HasSubstr("gguf-py decodes"));
    EXPECT_THAT(compare("s/np.float32(8.5)/np.float32(17 \\/ 2)/", 0),
                Not(HasSubstr("quantizers/q4_0")));
    EXPECT_THAT(compare("s/np.float32(16.5)/np.float32(1)/", 2),
                HasSubstr("none of its change ran"));
}

/// Has a repository of the whole source. Its first comparison takes minutes.
class InWholeRepository : public InRepository {
  protected:
    void SetUp() override {
        NEEDS("builds/current");
        must(R"(cp -r $BUILDS/current/source/vendor/llama.cpp repo; cd repo; rm -rf .git
            git init -q -b master; git add -f .
            git -c user.name=a -c user.email=a@example.invalid commit -qm Start)");
    }

    std::string compare(const std::string& file, const std::string& edit, const std::string& filter,
                        int status) const {
        must(fmt::format("cd repo; git checkout -q .; sed -i '{}' {}", edit, file));
        return report("compare --filter '" + filter + "'", status).dump();
    }
};

TEST_F(InWholeRepository, TheConverterIsRunOnBothSidesWhenItChanges) {
    const std::string filter = "tools/converter/llama-3";
    EXPECT_THAT(compare("conversion/llama.py",
                        "s/rope_factors.append(factor)/rope_factors.append(1)/", filter, 1),
                HasSubstr("rope_freqs.weight is f32 16"));
    compare("conversion/llama.py", "s/rope_factors.append(factor)/rope_factors += [factor]/",
            filter, 0);
    compare("conversion/bloom.py", "s/4 \\* n_embed/3 * n_embed/", filter, 2);
}

TEST_F(InWholeRepository, AChangeToOneModelRunsThatModel) {
    const std::string file = "src/models/minicpm.cpp";
    compare(file, "s/rope_finetuned = true/rope_finetuned = !false/", "graphs/minicpm/*", 0);
    compare(file, "s/rope_finetuned = true/rope_finetuned = !false/", "graphs/qwen2/*", 2);

    // The quick suite does not quantize it, and so the comparison adds that.
    must("cd repo; sed -i 's/1.4f/1.5f/' " + file);
    const std::string reached = report("compare --expect '*/minicpm/*'", 0).dump();
    EXPECT_THAT(reached, testing::AllOf(HasSubstr("architectures/minicpm/Q8_0"),
                                        Not(HasSubstr("architectures/qwen2/")),
                                        Not(HasSubstr("\"kernels/"))));
}

TEST_F(InWholeRepository, LlamaImatrixIsBuiltAndRunWhenItChanges) {
    const std::string file = "tools/imatrix/imatrix.cpp";
    const std::string filter = "tools/imatrix/moe-sequences";
    EXPECT_THAT(compare(file, "s/e.counts\\[ex\\]++/e.counts[0]++/", filter, 1),
                HasSubstr("off the independent pass's"));
    compare(file, "s/e.counts\\[ex\\]++/e.counts[ex] += 1/", filter, 0);
}

}  // namespace
}  // namespace quantgate
