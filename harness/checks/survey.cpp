#include "harness/checks/survey.h"

#include <algorithm>
#include <cmath>

#include <fmt/ranges.h>

#include "base/text.h"
#include "quant/operations/operation.h"

namespace quantgate {
namespace {

/// These compute nothing, or run a function of the caller's.
constexpr std::string_view kWithoutKernel =
    "NONE RESHAPE VIEW PERMUTE TRANSPOSE MAP_CUSTOM1 MAP_CUSTOM2 MAP_CUSTOM3 CUSTOM SLEEP";

/// These have options or further operands, so a trial without them may show nothing. In the source
/// of December 2026 they take no quantized data.
constexpr std::string_view kOfFloats =
    "ADD_ID ACC SUM SUM_ROWS MEAN ARGMAX COUNT_EQUAL SET GET_ROWS_BACK DIAG SOFT_MAX SOFT_MAX_BACK "
    "ROPE ROPE_BACK CONV_TRANSPOSE_1D IM2COL IM2COL_BACK IM2COL_3D COL2IM_1D CONV_2D CONV_3D "
    "CONV_2D_DW CONV_TRANSPOSE_2D POOL_1D POOL_2D POOL_2D_BACK UPSCALE ARANGE TIMESTEP_EMBEDDING "
    "ARGSORT TOP_K TOP_K_MASK TRI FILL FLASH_ATTN_BACK SSM_CONV SSM_SCAN WIN_PART WIN_UNPART "
    "GET_REL_POS ADD_REL_POS RWKV_WKV6 GATED_LINEAR_ATTN RWKV_WKV7 SOLVE_TRI GATED_DELTA_NET "
    "DSV4_HC_COMB DSV4_HC_PRE DSV4_HC_POST CROSS_ENTROPY_LOSS CROSS_ENTROPY_LOSS_BACK "
    "OPT_STEP_ADAMW OPT_STEP_SGD GLU GROUP_NORM SCALE CLAMP RMS_NORM_BACK DIAG_MASK_INF "
    "DIAG_MASK_ZERO";

bool among(std::string_view names, const std::string& name) {
    return std::ranges::count(split(names, ' '), name) > 0;
}

enum class Finding { takes_quantized, takes_floats_only, nothing };

/// The CPU claims to support nearly everything, and aborts where it does not. So an operation is
/// run on a quantized matrix and on the same values in F32, and the results are compared.
class Trial {
  public:
    Trial(Worker& worker, const Type& type) : worker_(worker), type_(type) {
        Random random(0);
        std::ranges::generate(values_, [&] { return 1 + random.uniform(); });
        std::ranges::generate(others_, [&] { return 4 * random.uniform(); });
        blocks_ = worker.encode(type, values_);
        worker.decode(type, blocks_.data(), values_);
    }

    Finding of(int operation) {
        const OperandView floats{kF32, kExtent, as_chars(values_)};
        const OperandView scalar{kF32, {1, 1, 1, 1}, floats.data.first(sizeof(float))};
        for (std::vector<OperandView> operands :
             {std::vector{floats, floats}, std::vector{floats, scalar}}) {
            const std::vector<float> expected = run(operation, operands, f32_type());
            operands[0].data = as_chars(others_);
            // Some use only the shape of their first operand.
            if (!close(expected, expected) ||
                close(run(operation, operands, f32_type()), expected)) {
                continue;
            }
            operands[0] = {type_.id, kExtent, blocks_};
            return close(run(operation, operands, f32_type()), expected) ||
                           close(run(operation, operands, type_), expected)
                       ? Finding::takes_quantized
                       : Finding::takes_floats_only;
        }
        return Finding::nothing;
    }

  private:
    static constexpr Extent kExtent{64, 4, 1, 1};

    /// A result that is absent, not finite or all zeros is close to nothing.
    static bool close(const std::vector<float>& result, const std::vector<float>& expected) {
        double error = 0;
        double size = 0;
        for (size_t i = 0; i < result.size(); ++i) {
            error += std::abs(result[i] - expected[i]);
            size += std::abs(expected[i]);
        }
        return error < 0.02 * size;
    }

    std::vector<float> run(int operation, const std::vector<OperandView>& operands,
                           const Type& result_type) try {
        const Computed computed = worker_.compute({.operation = kBareOperation,
                                                   .operands = operands,
                                                   .parameters = {static_cast<float>(operation)},
                                                   .result_type = result_type.id});
        std::vector<float> result(computed.supported && !computed.overran ? values_.size() : 0);
        worker_.decode(result_type, computed.result.data(), result);
        worker_.end_session();  // a kernel that took blocks for floats may have spoilt the heap
        return result;
    } catch (const BuildFailure&) {
        worker_.end_session();
        return {};
    }

    Worker& worker_;
    Type type_;
    std::vector<float> values_ = std::vector<float>(count_of(kExtent));
    std::vector<float> others_ = values_;
    std::vector<char> blocks_;
};

}  // namespace

Result perform(const SurveyJob& job, Workspace& space) {
    const std::vector<std::string> names = space.worker.call(protocol::Describe()).operations;
    const std::string header = read_file(space.target.build.header("ggml.h"));
    Trial trial(space.worker, job.type);
    std::vector<std::string> unchecked;
    for (int id = 0; id < std::ssize(names); ++id) {
        const auto checks_it = [&](const Operation& operation) {
            return among(operation.checks, names[id]) &&
                   header.find(operation.needs) != std::string::npos;
        };
        if (among(kWithoutKernel, names[id]) ||
            std::ranges::any_of(kernel_operations(), checks_it)) {
            continue;
        }
        const Finding finding = trial.of(id);
        if (finding == Finding::takes_quantized) {
            unchecked.push_back(fmt::format("{} takes {}", names[id], job.type.name));
        } else if (finding == Finding::nothing && !among(kOfFloats, names[id])) {
            unchecked.push_back(fmt::format("{} may take {}", names[id], job.type.name));
        }
    }
    const std::string detail = fmt::to_string(fmt::join(unchecked, ", "));
    return {.detail = detail,
            .figures = Counts{.operations = names.size()},
            .hashes = {{"output", sha256(detail)}}};
}

}  // namespace quantgate
