// llama-quantize must write what llama_model_quantize does when it is asked the same.

#include "base/text.h"
#include "harness/checks/models/model_file.h"
#include "harness/checks/tools/tools.h"

namespace quantgate {
namespace {

struct QuantizeUse {
    std::string name;
    /// A word that starts with @ names a file of the job's.
    std::string options;
    std::optional<Mix> meaning;  ///< If the library can be asked the same.
    std::string calibrated;      ///< A glob of the tensors that get the imatrix.
    std::string preset = "Q4_K_M";
    std::string model = "dense";
};

struct QuantizeToolJob {
    using Answer = Result;
    InputFile program;
    QuantizeUse use;
    InputFile source;
    InputFile imatrix;
};

std::vector<QuantizeUse> uses_of(const Capabilities& build) {
    const Mix usual{.preset = "Q4_K_M"};
    Mix by_patterns = usual;
    by_patterns.tensors = {{"attn_q", "q8_0"}, {"blk\\.[01]\\.ffn_up", "q5_1"}};
    std::vector<QuantizeUse> uses = {
        {"no-imatrix", "", usual, ""},
        {"legacy-imatrix", "--imatrix @legacy.dat", usual, "*"},
        {"experts", "--imatrix @imatrix", usual, "*", "Q4_K_M", "moe"},
        {"include-weights", "--imatrix @imatrix --include-weights attn_ --include-weights ffn_up",
         usual, "*attn_* *ffn_up*"},
        {"exclude-weights", "--imatrix @imatrix --exclude-weights attn_ --exclude-weights ffn_up",
         usual, "*ffn_gate* *ffn_down*"},
        {"pure", "--pure", Mix{.preset = "Q4_K_M", .pure = true}},
        {"output-tensor-type", "--output-tensor-type q5_0",
         Mix{.preset = "Q4_K_M", .output = "q5_0"}},
        {"token-embedding-type", "--token-embedding-type Q8_0",
         Mix{.preset = "Q4_K_M", .embedding = "q8_0"}},
        {"tensor-type", "--tensor-type attn_q=q8_0 --tensor-type blk\\.[01]\\.ffn_up=Q5_1",
         by_patterns},
        {"tensor-type-file", "--tensor-type-file @types.txt", by_patterns},
        {"alias", "", usual, "", "q4_k"},
        {"number", "", usual, "", "15"},
        {"leave-output-tensor", "--leave-output-tensor"},
        {"override-kv", "--override-kv a.int=int:7 --override-kv a.float=float:0.25 --override-kv "
                        "a.bool=bool:true --override-kv a.text=str:word --override-kv "
                        "llama.context_length=int:64"},
        {"prune-layers", "--imatrix @imatrix --prune-layers 1"},
        {"keep-split", "--keep-split"},
        {"copy", "", {}, "", "COPY"}};
    for (const auto& [preset, id] : build.presets) {
        uses.push_back({preset, "--imatrix @imatrix", Mix{.preset = preset}, "*", preset});
    }
    return uses;
}

void hold_to_library(const Gguf& made, const Gguf& expected, const Capabilities& build,
                     Result& result) {
    const Fields own = describe_file(made, build, TensorBytes::hashed).contents;
    const Fields right = describe_file(expected, build, TensorBytes::hashed).contents;
    for (const TensorInfo& tensor : expected.tensors()) {
        if (field_of(own, tensor.name) != right.at(tensor.name)) {
            result.fail(
                {"wrong result",
                 fmt::format("llama-quantize writes {} as {}, and its library as {}", tensor.name,
                             field_of(own, tensor.name), right.at(tensor.name))});
            return;
        }
    }
}

Result perform(const QuantizeToolJob& job, Workspace& space) {
    const QuantizeUse& use = job.use;
    const TemporaryFolder temporary(space.scratch / "tool-");
    const fs::path& folder = temporary.path();
    Imatrix imatrix = read_imatrix(job.imatrix.path());
    fs::copy_file(job.imatrix.path(), folder / "imatrix");
    write_file(folder / "legacy.dat", serialize(imatrix));
    write_file(folder / "types.txt", "attn_q=q8_0\nblk\\.[01]\\.ffn_up=q5_1\n");
    fs::create_directory(folder / "made");

    std::vector<std::string> words{job.program.path().string()};
    for (const std::string& word : split(use.options, ' ')) {
        words.push_back(word.starts_with('@') ? (folder / word.substr(1)).string() : word);
    }
    words.insert(words.end(), {job.source.path().string(), (folder / "made/model.gguf").string(),
                               use.preset, "2"});
    if (const CommandResult ran = run_tool(space.target, words); ran.status != 0) {
        return failure_of(ran);
    }
    const fs::directory_iterator written(folder / "made");
    if (written == end(written)) {
        throw BuildFailure({"wrong result", "llama-quantize succeeds, and writes no file"});
    }
    const Gguf made(written->path());
    // The bytes may change with the quantizers, which have their own cases.
    Result result = describe_file(made, space.build, TensorBytes::left_out);
    result.hashes["name"] =
        sha256(result.contents["its name"] = written->path().filename().string());
    if (use.meaning) {
        std::erase_if(imatrix, [&](const auto& entry) {
            return std::ranges::none_of(split(use.calibrated, ' '), [&](const std::string& glob) {
                return matches_glob(glob, entry.first);
            });
        });
        const OpenModel expected(
            {job.source, {}, use.meaning, store_input(folder / "encoded", wire::encode(imatrix))},
            space);
        if (!expected.offered()) {
            return not_offered();
        }
        hold_to_library(made, expected.gguf(), space.build, result);
    }
    return result;
}

}  // namespace

void plan_quantize(ToolPlanner& planner) {
    const Capabilities& build = planner.planning.build;
    for (const QuantizeUse& use : uses_of(build)) {
        const QuantizeToolJob job{planner.program, use, reference_file(use.model + ".gguf"),
                                  reference_file(use.model + ".imatrix.gguf")};
        const std::string type = use.meaning ? use.meaning->preset : "Q4_K_M";
        if (Case* added = planner.add(use.name, type, Job(job), type.starts_with("IQ") ? 5 : 1)) {
            added->task.grids = build.grids_for(type);
        }
    }
}

}  // namespace quantgate
