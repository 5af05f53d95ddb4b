// llama-imatrix must gather the activations that the independent pass has.

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "harness/checks/models/calibration.h"
#include "harness/checks/models/model_file.h"
#include "harness/checks/tools/tools.h"

namespace quantgate {
namespace {

constexpr int kChunkLength = 64;

/// Of a matrix's mean squares, as a fraction of their size. Rounding to F16 gives 0.03%. It may
/// also send a token to another expert, which is one of some tens that this expert gets.
constexpr double kDenseTolerance = 0.01;
constexpr double kExpertTolerance = 0.15;

struct ImatrixUse {
    std::string name;
    std::string model;
    /// The options of each run, apart from the model, the text and the output. @N is the output of
    /// run N, and that of the last is judged.
    std::vector<std::string> runs;
    ChunkRange chunks{0, 6};
};

struct ImatrixToolJob {
    using Answer = Result;
    InputFile program;
    ImatrixUse use;
    InputFile model;
    std::string text;
};

std::vector<ImatrixUse> imatrix_uses() {
    std::vector<ImatrixUse> uses = {
        {"output", "dense", {"--chunks 6 --process-output"}},
        {"no-ppl", "dense", {"--chunks 6 --no-ppl"}},
        {"from-chunk", "dense", {"--chunk 2 --chunks 3"}, {2, 5}},
        {"saves", "moe", {"--chunks 6 -b 64 -ofreq 2 --save-frequency 4"}},
        {"legacy", "moe", {"--chunks 6 --output-format dat"}},
        {"idle-experts", "gpt-oss", {"--chunks 1"}, {0, 1}},
        {"merge", "moe", {"--chunks 2", "--chunk 2 --chunks 4", "--in-file @0,@1"}},
        {"resume",
         "moe",
         {"--chunks 2", "--in-file @0 --chunk 2 --chunks 2", "--in-file @1 --chunk 4 --chunks 2"}},
        {"resume-legacy",
         "dense",
         {"--chunks 2 --output-format dat", "--in-file @0 --chunk 2 --chunks 4"}}};
    for (const std::string model : {"dense", "moe", "gpt-oss", "deepseek2", "qwen35"}) {
        uses.push_back({model, model, {"--chunks 6 -b 64"}});
        uses.push_back({model + "-sequences", model, {"--chunks 6 -b 256"}});
        uses.push_back({model + "-pieces", model, {"--chunks 6 -b 32 -ub 32"}});
    }
    return uses;
}

Imatrix independent_imatrix(const ImatrixToolJob& job, const Gguf& model, Workspace& space) {
    space.worker.step("tokenizing the calibration text");
    const Tokenized tokenized = Llama(space.worker).tokenize(job.model.path(), job.text);
    const Chunks chunks{tokenized.tokens, tokenized.bos, kChunkLength, job.use.chunks.last};
    const ForwardPass pass(model, source_reader(model, space.worker, space.build), 1);
    ImatrixAccumulator accumulator;
    const InputTap tap = [&](const std::string& name, int expert, std::span<const float> rows) {
        const std::vector<int64_t>& shape = model.find(name)->shape;
        for (; !rows.empty(); rows = rows.subspan(shape[0])) {
            accumulator.observe({name, expert, shape[2], rows.first(shape[0])});
        }
    };
    for (int chunk = job.use.chunks.first; chunk < job.use.chunks.last; ++chunk) {
        // The last states are what the output matrix multiplies.
        tap(output_matrix(model), 0, pass.states(chunks.chunk(chunk), 0, tap));
    }
    Imatrix imatrix = accumulator.finish();
    // The pass expands latent attention where llama.cpp absorbs it, so these have other inputs.
    if (model.find("blk.0.attn_v_b.weight") != nullptr) {
        Llama llama(space.worker);
        llama.load(job.model.path(), {.context = kChunkLength, .threads = 1}, Watch{"blk."});
        ImatrixAccumulator watched;
        for (int chunk = job.use.chunks.first; chunk < job.use.chunks.last; ++chunk) {
            llama.decode(chunks.chunk(chunk), 0, 0,
                         [&](const Product& product) { watched.observe(product); });
        }
        for (const auto& [name, values] : watched.finish()) {
            if (name.ends_with("attn_k_b.weight") || name.ends_with("attn_v_b.weight")) {
                imatrix[name] = values;
            }
        }
    }
    return imatrix;
}

/// The median of the errors of the tensor's matrices, and the worst.
std::pair<double, double> errors_of(std::span<const float> made, std::span<const float> expected,
                                    size_t columns) {
    std::vector<double> errors;
    for (size_t first = 0; first < made.size(); first += columns) {
        double off = 0;
        double size = 0;
        for (size_t i = first; i < first + columns; ++i) {
            off += std::pow(double{made[i]} - expected[i], 2);
            size += std::pow(expected[i], 2);
        }
        errors.push_back(std::sqrt(off / (size + 1e-30)));
    }
    std::ranges::sort(errors);
    return {errors[errors.size() / 2], errors.back()};
}

std::string first_mistake(const Imatrix& made, const Imatrix& expected, const Gguf& model) {
    if (const std::string why = misfit(made, model); !why.empty()) {
        return "its imatrix does not fit: " + why;
    }
    const std::vector<std::string> idle = uncalibrated(expected, model);
    for (const std::string& name : uncalibrated(made, model)) {
        if (!made.contains(name) && expected.contains(name) &&
            std::ranges::count(idle, name) == 0) {
            return "it gathers nothing for " + name;
        }
    }
    for (const auto& [name, values] : made) {
        if (expected.contains(name)) {
            const auto [median, worst] =
                errors_of(values, expected.at(name), model.find(name)->shape[0]);
            if (median > kDenseTolerance || worst > kExpertTolerance) {
                return fmt::format("its importances of {} are {:.1f}% off the independent pass's",
                                   name, 100 * worst);
            }
        }
    }
    return "";
}

Result perform(const ImatrixToolJob& job, Workspace& space) {
    const TemporaryFolder folder(space.scratch / "tool-");
    write_file(folder.path() / "text.txt", job.text);
    const std::string outputs = (folder.path() / "imatrix-").string();
    fs::path output;
    for (int number = 0; const std::string& options : job.use.runs) {
        output = outputs + std::to_string(number++);
        std::vector<std::string> words{job.program.path().string(),
                                       "-m",
                                       job.model.path().string(),
                                       "-o",
                                       output.string(),
                                       "-c",
                                       std::to_string(kChunkLength),
                                       "-t",
                                       "1",
                                       "-ngl",
                                       "0"};
        if (contains(options, "--chunks")) {
            words.insert(words.end(), {"-f", (folder.path() / "text.txt").string()});
        }
        for (const std::string& word : split(options, ' ')) {
            words.push_back(replace_all(word, "@", outputs));
        }
        if (const CommandResult ran = run_tool(space.target, words); ran.status != 0) {
            return failure_of(ran);
        }
    }
    Imatrix made;
    try {
        made = read_imatrix(output);
    } catch (const Error& error) {
        throw BuildFailure(
            {"wrong result", replace_all(error.what(), output.string(), "its file")});
    }
    Result result;
    if (MappedFile(output).bytes().starts_with("GGUF")) {
        result = describe_file(Gguf(output), space.build, TensorBytes::left_out);
    } else {
        for (const auto& [name, values] : made) {
            result.contents[name] = fmt::format("{} values", values.size());
        }
    }
    result.hashes["output"] = sha256(serialize(made));
    const Gguf model(job.model.path());
    if (const std::string why = first_mistake(made, independent_imatrix(job, model, space), model);
        !why.empty()) {
        result.fail({"wrong result", fmt::format("with '{}', {}", job.use.runs.back(), why)});
    }
    return result;
}

}  // namespace

void plan_imatrix(ToolPlanner& planner) {
    const std::string text = calibration_text();
    for (const ImatrixUse& use : imatrix_uses()) {
        planner.add(
            use.name, "f16",
            Job(ImatrixToolJob{planner.program, use, reference_file(use.model + ".gguf"), text}),
            1);
    }
}

}  // namespace quantgate
