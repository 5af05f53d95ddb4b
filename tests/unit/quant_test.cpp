#include <gmock/gmock.h>

#include "harness/run/tested_build.h"
#include "quant/gpu.h"
#include "quant/inputs.h"
#include "quant/kernel_sweeps.h"
#include "quant/operations/operation.h"
#include "quant/quantizer_check.h"
#include "quant/shrink.h"

namespace quantgate {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;

TEST(Random, IsSplitMix64) {
    // The first outputs for the seed 0 of Vigna's generator.
    Random random(0);
    EXPECT_EQ(random.next(), 0xe220a8397b1dcdaf);
    EXPECT_EQ(random.next(), 0x6e789e6aa1b965f4);
}

TEST(Inputs, RandomOnesFitTheirBlocksAndFp16) {
    for (uint64_t seed = 0; seed < 300; ++seed) {
        Random random(seed);
        const int block = random.pick({1, 32, 256});
        const QuantizerInput input = random_input(random, block, true);
        EXPECT_EQ(input.columns % block, 0);
        EXPECT_EQ(std::ssize(input.values), input.rows() * input.columns);
        EXPECT_EQ(std::ssize(input.importance), input.columns);
        EXPECT_THAT(input.values, testing::Each(testing::FloatNear(0, 65504)));
    }
}

TEST(Inputs, RowsAreLengthenedByRepeatingThem) {
    const QuantizerInput fitted = fit_to_blocks({3, {1, 2, 3, 4, 5, 6}, {7, 8, 9}}, 4, 1);
    EXPECT_THAT(fitted.values, ElementsAre(1, 2, 3, 1, 4, 5, 6, 4));
    EXPECT_THAT(fitted.importance, ElementsAre(7, 8, 9, 7));
}

TEST(Inputs, RowsRecurToFillThoseThatAreStoredAsOne) {
    EXPECT_THAT(fit_to_blocks({1, {1, 2, 3}, {}}, 1, 4).values, ElementsAre(1, 2, 3, 1));
}

/// ik_llama.cpp's iq4_ks_r4: 4.25 bits a weight and a float a row, four rows at a time.
const Type kWholeRows{
    .name = "iq4_ks_r4", .block = 256, .bytes = 136, .row_bytes = 4, .interleave = 4};

TEST(WholeRows, HaveTheirScalesInTheirSize) {
    EXPECT_EQ(kWholeRows.in_rows_of(1024).size_of(8192), 8 * (1024 * 4.25 / 8 + 4));
    EXPECT_EQ((Type{.block = 32, .bytes = 34}.in_rows_of(1024).block), 32);
}

TEST(WholeRows, AreOnlyMultipliedAndNeverParted) {
    const auto sweeps = kernel_sweeps(kWholeRows, "");
    EXPECT_TRUE(sweeps.contains("matmul/edges") && sweeps.contains("experts/edges"));
    for (const auto& [name, calls] : sweeps) {
        EXPECT_THAT(name, testing::MatchesRegex("(matmul|experts)/.*"));
        for (const KernelSpec& call : calls) {
            EXPECT_EQ(call.shape.rows % 4, 0) << name;
        }
    }
}

TEST(Shrinking, KeepsOnlyTheBlockAndTheValueThatFail) {
    QuantizerInput input{128, std::vector<float>(512, 1), std::vector<float>(128, 1)};
    input.values[2 * 128 + 70] = 9;
    const QuantizerInput least = shrink(input, {.block = 32}, [](const QuantizerInput& candidate) {
        return std::ranges::count(candidate.values, 9) > 0;
    });
    std::vector<float> expected(32);
    expected[70 % 32] = 9;
    EXPECT_EQ(least.values, expected);
    EXPECT_TRUE(least.importance.empty());
}

TEST(Shrinking, BringsEachSizeDownAsFarAsItFails) {
    const KernelSpec least = shrink({.shape = {9, 160, 65, 3, 2, 19}}, [](const KernelSpec& spec) {
        return spec.shape.tokens >= 5 && spec.shape.blocks % 2 == 1 && spec.shape.blocks > 1;
    });
    EXPECT_EQ(wire::encode(least.shape), wire::encode(Shape{.blocks = 3, .tokens = 5}));
}

TEST(Sweeps, EveryOperationOfTheTableHasACaseAndRepackedRowsComeInEights) {
    std::set<std::string> swept;
    std::string header;
    for (const Operation& operation : kernel_operations()) {
        header += operation.needs;
    }
    for (const auto& [name, calls] : kernel_sweeps(
             {.id = kQ80, .block = 32, .bytes = 34, .has_plain_encoder = true}, header, true)) {
        for (const KernelSpec& call : calls) {
            swept.insert(call.operation);
            EXPECT_EQ(call.repack, name.starts_with("repacked-"));
            EXPECT_TRUE(!call.repack || call.shape.rows % 8 == 0) << name;
        }
    }
    swept.insert(
        kernel_sweeps({.id = kF8, .bytes = 1}, header).at("widen/exact").front().operation);
    swept.insert(
        kernel_sweeps({.id = kF32, .bytes = 4}, header).at("integers/exact").front().operation);
    EXPECT_EQ(swept.size(), kernel_operations().size());
    EXPECT_FALSE(kernel_sweeps({.block = 256}, header).contains("attention/exact"));
    EXPECT_FALSE(
        kernel_sweeps({.block = 32, .has_plain_encoder = true}, "").contains("scatter/ordinary"));
}

TEST(Sweeps, CudaIsAskedOnlyForWhatItHasKernelsFor) {
    const Type type{.id = kQ80, .block = 32, .bytes = 34, .has_plain_encoder = true};
    const auto sweeps = kernel_sweeps(type, "an id of -1 skips");
    EXPECT_FALSE(gpu::fit_cuda(sweeps.at("experts/skipped").front(), type));
    const auto shapes = [&](const char* name, int Shape::*size) {
        std::set<int> sizes;
        for (const KernelSpec& call : sweeps.at(name)) {
            sizes.insert(gpu::fit_cuda(call, type).value_or(KernelSpec()).shape.*size);
        }
        return sizes;
    };
    EXPECT_THAT(shapes("experts/repeated", &Shape::tokens),
                ElementsAre(1, 26, 27, 28, 29, 32, 40, 41));
    EXPECT_THAT(shapes("attention/options", &Shape::blocks), ElementsAre(2, 4));
    EXPECT_THAT(shapes("experts/views", &Shape::layouts), ElementsAre(0, 1, 2, 3, 4, 5));
    EXPECT_EQ(
        gpu::fit_cuda(sweeps.at("experts/edges").front(), type).value_or(KernelSpec()).shape.rows,
        1032);
    EXPECT_EQ(gpu::fit_cuda(gpu::ragged_experts().front(), type).value_or(KernelSpec()).shape.rows,
              1025);
}

/// The default build's ggml.
class OnABuild : public testing::Test {
  protected:
    Expectation expected(const KernelCall& call) {
        return operation_named(call.spec.operation).expect(worker, call, Arithmetic::single);
    }

    static Operand floats(const Extent& extent, const std::vector<float>& values) {
        return plain(kF32, extent, values);
    }
    static Operand ids(const Extent& extent, const std::vector<int32_t>& values) {
        return plain(kI32, extent, values);
    }

    TestedBuild build{find_build({}), {}, {}};
    Worker worker{build.target()};
};

TEST_F(OnABuild, ReferencesGiveResultsWorkedOutByHand) {
    const Operand matrices = floats({2, 2, 2, 1}, {1, 2, 3, 4, 5, 6, 7, 8});
    const Shape two{.rows = 2, .batches = 2};
    const Expectation product =
        expected({.spec = {"matmul", {}, false, two},
                  .operands = {matrices, floats({2, 1, 2, 1}, {1, 10, 100, 1000})},
                  .result_count = 4});
    ASSERT_THAT(product.values, ElementsAre(21, 43, 6500, 8700));
    EXPECT_DOUBLE_EQ(product.tolerances[0], 21 * (2 + 16) * 0x1p-24);

    EXPECT_THAT(expected({{"experts", {}, false, two},
                          {matrices, floats({2, 1, 1, 1}, {1, 10}), ids({2, 1, 1, 1}, {1, 0})}})
                    .values,
                ElementsAre(65, 87, 21, 43));
    EXPECT_THAT(
        expected({{"gather", {}, false, two}, {matrices, ids({1, 2, 1, 1}, {1, 0})}}).values,
        ElementsAre(3, 4, 5, 6));
    EXPECT_THAT(expected({{"load", {}, false, two}, {matrices}}).values,
                ElementsAre(1, 2, 5, 6, 3, 4, 7, 8));

    // Scores of 0 and ln 3 weigh the two values 1 to 3.
    const KernelCall attention{
        .spec = {"attention", {}, false, {.rows = 2}},
        .operands = {floats({1, 1, 1, 1}, {1}), floats({1, 2, 1, 1}, {0, std::log(3.0F)}),
                     floats({1, 2, 1, 1}, {4, 8}), /*mask*/ floats({2, 1, 1, 1}, {0, 0})},
        .parameters = {1, 0, 0, 0}};
    EXPECT_THAT(expected(attention).values, ElementsAre(DoubleNear(7, 1e-6)));
}

TEST_F(OnABuild, ExactActivationsSurviveEveryActivationFormat) {
    Random random(1);
    const Operand exact = activations(random, Operands::exact, {512, 20, 1, 1});
    std::vector<float> values(count_of(exact.extent));
    worker.decode(exact.type, exact.data.data(), values);
    for (const char* name : {"q8_0", "f16", "bf16"}) {
        const Type& type = build.capabilities().type(name);
        std::vector<float> back(values.size());
        worker.decode(type, worker.encode(type, values).data(), back);
        EXPECT_EQ(back, values) << name;
    }
}

/// Whether some result lies beyond its tolerance, whichever way a sound device rounds it.
bool tells_apart(const Expectation& sound, const std::vector<double>& wrong) {
    for (size_t i = 0; i < wrong.size(); ++i) {
        if (std::abs(wrong[i] - sound.values[i]) > 2 * sound.tolerances[i]) {
            return true;
        }
    }
    return false;
}

TEST_F(OnABuild, SparseOperandsShowTwoPercentInHalfPrecision) {
    for (const Type& type : build.capabilities().types) {
        auto sweeps = kernel_sweeps(type, "");
        gpu::add_sparse_sweeps(sweeps, "sparse");
        OperandMaker maker(worker, type, [](const PoolSpec&, const auto& make) { return make(); });
        for (const char* name : {"matmul/sparse", "experts/sparse", "attention/sparse"}) {
            const auto shows = [&](const KernelSpec& spec) {
                const Expectation sound =
                    operation_named(spec.operation)
                        .expect(worker, make_call(spec, maker), Arithmetic::half);
                std::vector<double> scaled = sound.values;
                std::ranges::for_each(scaled, [](double& value) { value *= 1.02; });
                return tells_apart(sound, scaled);
            };
            EXPECT_TRUE(!sweeps.contains(name) || std::ranges::any_of(sweeps.at(name), shows))
                << type.name << " " << name;
        }
    }
}

TEST_F(OnABuild, ACancellingMaskShowsTwoPercentInTheKeys) {
    OperandMaker maker(worker, build.capabilities().type("q8_0"),
                       [](const PoolSpec&, const auto& make) { return make(); });
    // A GPU's kernel for one token gets few calls, so most must show it.
    int shown = 0;
    for (uint64_t seed = 0; seed < 20; ++seed) {
        KernelCall call = make_call(
            {"attention", Operands::sparse, false, {.blocks = 2, .rows = 256}, seed}, maker);
        const Expectation sound =
            operation_named("attention").expect(worker, call, Arithmetic::half);
        call.parameters[0] *= 1.02F;
        const std::vector<double> wrong = expected(call).values;
        bool beyond = false;
        for (size_t i = 0; i < wrong.size(); ++i) {
            beyond |= std::abs(wrong[i] - sound.values[i]) > sound.tolerances[i];
        }
        shown += beyond ? 1 : 0;
    }
    EXPECT_GT(shown, 10);
}

TEST_F(OnABuild, AQuantizersErrorsAreFractionsOfTheInputsSize) {
    // With a largest value of 127, Q8_0's step is 1, so each other value is off by a quarter.
    QuantizerInput input{32, std::vector<float>(32, 10.25F), std::vector<float>(32, 0)};
    input.values[0] = 127;
    input.importance[0] = input.importance[1] = 1;
    const QuantizerFigures figures =
        check_quantizer(worker, build.capabilities().type("q8_0"), input, [](auto) {});
    const double unit = std::sqrt((127 * 127 + 31 * 10.25 * 10.25) / 32);
    EXPECT_NEAR(figures.max_error * unit, 0.25, 1e-9);
    EXPECT_NEAR(figures.rmse * unit, 0.25 * std::sqrt(31.0 / 32), 1e-9);
    EXPECT_NEAR(figures.weighted_rmse * unit, 0.25 * std::sqrt(0.5), 1e-9);
}

TEST_F(OnABuild, ACrashEndsOneSessionAndSparesTheNext) {
    const std::vector<float> values(64, 1);
    const Graph unlike{.operands = {{kF32, {64, 1, 1, 1}, as_chars(values)},
                                    {kF32, {32, 2, 1, 1}, as_chars(values)}}};
    worker.step("multiplying");
    EXPECT_THAT([&] { worker.compute(unlike); },
                testing::ThrowsMessage<BuildFailure>(
                    testing::HasSubstr("SIGABRT (signal 6) while multiplying")));
    const Graph sound{.operands = {unlike.operands[0], unlike.operands[0]}};
    EXPECT_THROW(worker.compute(sound), BuildFailure);
    worker.end_session();
    EXPECT_EQ(as_chars(worker.compute(sound).result), as_chars(std::array{64.0F}));
}

}  // namespace
}  // namespace quantgate
