// Which CPUs a change is for, and one verdict from several.

#include <gmock/gmock.h>

#include "harness/judge/joining.h"
#include "harness/record/protocols.h"
#include "harness/report/cpu_table.h"
#include "harness/source/cpu_lines.h"
#include "quant/emulation.h"
#include "quant/kernel_sweeps.h"

namespace quantgate {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

const std::string kBranches = R"(void ggml_gemm_q4_K_8x8_q8_K(void) {
    all();
#if defined(__ARM_FEATURE_SVE)
    sve();
#elif defined __ARM_NEON
#ifndef __ARM_FEATURE_DOTPROD
    plain();
#endif
#elif __AVX__ && !defined(__AVX2__)
    avx();
#elif __has_unknown(thing)
    never();
#endif
}
void quantize_row_q8_K(void) {
    activations();
}
)";

std::vector<std::string> cpus_of_line(const std::string& path, int line) {
    const EditedFile file{"ggml/src/" + path, Outline(kBranches), {line, 12}};
    std::vector<std::string> names;
    for (const Cpu& cpu : known_cpus()) {
        names.insert(names.end(), lines_for(cpu, file) == Lines{line} ? 1 : 0, cpu.name);
    }
    return names;
}

TEST(OtherCpus, ALineGoesToThoseThatCompileIt) {
    EXPECT_THAT(cpus_of_line("ggml-cpu/vec.h", 4), ElementsAre("sve128", "sve256", "sve512"));
    EXPECT_THAT(cpus_of_line("ggml-cpu/vec.h", 7), ElementsAre("neon"));
    EXPECT_THAT(cpus_of_line("ggml-cpu/vec.h", 10), ElementsAre("avx"));
    EXPECT_THAT(cpus_of_line("ggml-cpu/vec.h", 2), IsEmpty());
    EXPECT_THAT(cpus_of_line("ggml-cpu/arch/s390/quants.c", 2), ElementsAre("s390x"));
    EXPECT_THAT(cpus_of_line("ggml-cuda/mmq.cu", 7), IsEmpty());
}

TEST(OtherCpus, OnlyAKernelOfOneTypeNarrowsTheCases) {
    const Outline outline(kBranches);
    EXPECT_EQ(sole_type_of(outline, 4), "q4_K");
    EXPECT_EQ(sole_type_of(outline, 16), "");
}

Evidence one_case(Outcome outcome, const std::vector<Unchecked>& gaps = {}) {
    JudgedCase judged{{outcome},
                      {.id = "kernels/q4_0/matmul/exact",
                       .type = "q4_0",
                       .status = outcome == Outcome::skipped ? Status::skipped : Status::ok}};
    judged.fails = is_loss(outcome);
    return {.grounds = outcome == Outcome::skipped ? Grounds::none : Grounds::cases,
            .cases = {judged},
            .unchecked = gaps};
}

std::string verdict_of_both(Evidence native, const Evidence& other) {
    add_cpu({"neon", true}, other, native);
    return name_of(decide(native).decision());
}

TEST(OtherCpus, TheWorstVerdictCounts) {
    const Evidence pass = one_case(Outcome::identical);
    const Evidence fail = one_case(Outcome::fault);
    const Evidence open = one_case(Outcome::improved, {{kWholeRun, {"nothing can be compared"}}});
    const Evidence idle = one_case(Outcome::skipped);
    for (const auto& [one, other, word] : {std::tuple{pass, pass, "pass"},
                                           {pass, fail, "fail"},
                                           {open, fail, "fail"},
                                           {pass, open, "error"},
                                           {idle, open, "error"},
                                           {idle, idle, "error"},
                                           {pass, idle, "pass"}}) {
        EXPECT_EQ(verdict_of_both(one, other), word);
        EXPECT_EQ(verdict_of_both(other, one), word);
    }
}

TEST(OtherCpus, TheTableHasAColumnForEachAndMarksEmulation) {
    Evidence all = one_case(Outcome::identical);
    add_cpu({"avx"}, one_case(Outcome::changed), all);
    add_cpu({"neon", true}, one_case(Outcome::fault), all);
    EXPECT_THAT(cpu_table(decide(all)).rows,
                ElementsAre(Cells{"type", "native", "avx", "neon, emulated"},
                            Cells{"q4_0", "identical", "changed", "fault"}));
    EXPECT_TRUE(all.find("kernels/q4_0/matmul/exact@neon")->fails);
}

TEST(OtherCpus, EverySweepKeepsACallUnderEmulationAndOnlyLargeOnesLoseAny) {
    const Type type{.id = kQ40, .name = "q4_0", .block = 32, .bytes = 18};
    const auto sweeps = kernel_sweeps(type, "");
    for (const auto& [name, calls] : sweeps) {
        EXPECT_LT(beyond_emulation(calls, type).size(), calls.size()) << name;
    }
    EXPECT_THAT(beyond_emulation(sweeps.at("matmul/ordinary"), type), IsEmpty());
    EXPECT_THAT(beyond_emulation(sweeps.at("matmul/production"), type), testing::Contains(9));
}

TEST(OtherCpus, CallsLeftOutAreNeitherLostNorFixed) {
    const CaseId id = "kernels/q4_0/matmul/edges";
    const auto outcome = [&](Status old, double calls) {
        quantgate::Run before{.protocols = {{"kernels", {}}}};
        quantgate::Run after = before;
        before.results[id] = {.id = id, .kind = Kind::kernel, .status = old};
        before.results[id].edit<SweepCounts>().calls = 30;
        after.results[id] = {.id = id, .kind = Kind::kernel, .hashes = {{"sha256", "other"}}};
        after.results[id].figures = SweepCounts{.calls = calls, .calls_left_out = 14};
        const Diff diff = diff_runs(&before, after, {.one_machine = true});
        return diff.cases.at(0).outcome;
    };
    EXPECT_EQ(outcome(Status::ok, 16), Outcome::changed);
    EXPECT_EQ(outcome(Status::ok, 15), Outcome::missing);
    EXPECT_EQ(outcome(Status::fault, 16), Outcome::changed);
}

TEST(OtherCpus, ABigEndianRunIsComparedOnlyWithAnother) {
    const Fields big{{"byte_order", "big"}};
    EXPECT_THAT(differences({}, big),
                ElementsAre("byte_order is little in the baseline and big here"));
    EXPECT_THAT(differences(big, big), IsEmpty());
}

}  // namespace
}  // namespace quantgate
