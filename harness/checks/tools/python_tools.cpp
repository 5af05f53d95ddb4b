// gguf-py's quantizers against ggml's, and what the converter makes of seeded checkpoints. The
// scripts in model/tools run llama.cpp's Python, and write NAME.json when they are done with NAME.

#include <algorithm>
#include <cmath>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/folders.h"
#include "base/text.h"
#include "harness/checks/tools/tools.h"
#include "harness/config/catalog.h"
#include "quant/inputs.h"

namespace quantgate {
namespace {

/// PyTorch may have to be installed first.
constexpr unsigned kPythonSeconds = 3600;

struct GgufPyJob {
    using Answer = Result;
    InputFile source;
    Type type;
};

struct ConverterJob {
    using Answer = Result;
    InputFile source;
    std::string checkpoint;
    /// All that are selected. Importing PyTorch takes longer than converting, so one run goes on to
    /// those that no other has begun.
    Location others;
};

/// Runs the script unless it is done with the name. Its result has the trace, or the failure.
Result run_script(const Workspace& space, const char* script, const InputFile& source,
                  const fs::path& folder, const std::vector<std::string>& names) {
    const fs::path report = folder / (names.front() + ".json");
    if (!fs::exists(report)) {
        std::vector<std::string> words{"bash",
                                       (resource_folder() / "scripts/run-python-tool").string(),
                                       script, source.path().string(), folder.string()};
        words.insert(words.end(), names.begin(), names.end());
        if (const CommandResult ran = run_tool(space.target, words, kPythonSeconds);
            ran.status != 0) {
            throw Error("checking llama.cpp's Python needs python3 with venv and some packages, "
                        "which did not run: {}",
                        trim(ran.output));
        }
    }
    const auto json = nlohmann::json::parse(read_file(report));
    if (json.at("status") != 0) {
        return failure_of({json.at("status"), json.at("error")});
    }
    return {.control = {.python = {json.at("lines"), json.at("words")}},
            .hashes = {{"reported", sha256(json.at("contents").dump())}},
            .contents = json.at("contents")};
}

/// Rows of every pattern of the quantizers' cases, and many ordinary ones.
std::vector<float> varied_rows() {
    std::vector<float> values = bulk_input(false).values;
    values.resize(256 * kInputColumns);
    for (const auto& [name, input] : quantizer_inputs({})) {
        if (input.importance.empty()) {
            values.insert(values.end(), input.values.begin(), input.values.end());
        }
    }
    return values;
}

/// Equal, but for the order of the products. A block's least value may be a difference.
bool agree(std::span<const float> made, std::span<const float> expected) {
    float size = 0;
    for (const float value : expected) {
        size = std::isfinite(value) ? std::max(size, std::abs(value)) : size;
    }
    return std::ranges::equal(made, expected, [&](float a, float b) {
        return std::isfinite(b) ? std::abs(a - b) <= 1e-6F * size : !std::isfinite(a);
    });
}

/// The share of the blocks that differ.
double unlike_blocks(std::span<const float> made, std::span<const float> expected, size_t block) {
    double count = 0;
    for (size_t first = 0; first < expected.size(); first += block) {
        count += made.size() == expected.size() &&
                         agree(made.subspan(first, block), expected.subspan(first, block))
                     ? 0
                     : 1;
    }
    return count * static_cast<double>(block) / static_cast<double>(expected.size());
}

Result perform(const GgufPyJob& job, Workspace& space) {
    const TemporaryFolder temporary(space.scratch / "tool-");
    const fs::path& folder = temporary.path();
    const Type& type = job.type;
    const auto decode = [&](std::string_view bytes) {
        std::vector<float> values(bytes.size() / type.bytes * type.block);
        space.worker.decode(type, bytes.data(), values);
        return values;
    };
    const std::vector<float> values = varied_rows();
    Random random(0, type.name);
    std::string blocks(type.size_of(64 * kInputColumns), 0);
    std::ranges::generate(blocks, [&] { return static_cast<char>(random.next()); });
    write_file(folder / "values", as_chars(values));
    write_file(folder / "blocks", blocks);
    Result result = run_script(space, "quants", job.source, folder, {type.name});
    if (!result.measured() || result.status == Status::fault) {
        return result;
    }

    const std::string bytes = read_file(folder / "decoded");
    std::vector<float> decoded(bytes.size() / sizeof(float));
    bytes.copy(reinterpret_cast<char*>(decoded.data()), as_chars(decoded).size());
    result.hashes["output"] = sha256(bytes);
    if (const double share = unlike_blocks(decoded, decode(blocks), type.block); share > 0) {
        result.add_fault(0, {"wrong result", fmt::format("gguf-py decodes {:.3g}% of random blocks "
                                                         "otherwise than ggml",
                                                         100 * share)});
    }
    if (fs::exists(folder / "encoded") && type.has_plain_encoder) {
        result.hashes["encoded"] = sha256_of_file(folder / "encoded");
        result.contents["its quantizer"] = "offered";
        const std::vector<char> right = space.worker.encode(type, values);
        if (const double share = unlike_blocks(decode(read_file(folder / "encoded")),
                                               decode(as_chars(right)), type.block);
            share > 0) {
            result.add_fault(1,
                             {"wrong result", fmt::format("gguf-py quantizes {:.3g}% of the blocks "
                                                          "otherwise than ggml",
                                                          100 * share)});
        }
    }
    return result;
}

Result perform(const ConverterJob& job, Workspace& space) {
    const fs::path folder = space.scratch / ("converted-" + job.source.sha256);
    Result ran = run_script(space, "conversions", job.source, folder,
                            split(job.checkpoint + " " + job.others.path, ' '));
    if (ran.status != Status::ok) {
        return ran;
    }
    Result result;
    try {
        const fs::directory_iterator listing(folder / job.checkpoint);
        const std::set<fs::path> parts(begin(listing), end(listing));
        result = describe_file(Gguf(parts.empty() ? "its file" : *parts.begin()), space.build,
                               TensorBytes::hashed);
    } catch (const Error& error) {
        throw BuildFailure({"wrong result", replace_all(error.what(), folder.string() + "/", "")});
    }
    result.control = ran.control;
    result.hashes.merge(ran.hashes);
    result.contents.merge(ran.contents);
    return result;
}

}  // namespace

void plan_gguf_py(ToolPlanner& planner) {
    for (const Type& type : planner.planning.build.types) {
        if (type.id != kF32 && !type.needs_whole_rows()) {
            planner.add(type.name, type.name, Job(GgufPyJob{planner.program, type}), 1);
        }
    }
}

void plan_converter(ToolPlanner& planner) {
    std::vector<std::string> selected = checkpoints();
    std::erase_if(selected, [&](const std::string& name) {
        return !planner.planning.selects(planner.id(name), "f16");
    });
    const Location others{fmt::to_string(fmt::join(selected, " "))};
    for (const std::string& name : selected) {
        planner.add(name, "f16", Job(ConverterJob{planner.program, name, others}), 1);
    }
}

}  // namespace quantgate
