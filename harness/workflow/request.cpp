#include "harness/workflow/request.h"

#include "base/error.h"
#include "base/text.h"

namespace quantgate {
namespace {

std::string flag(const std::string& name, const std::string& value) {
    return value.empty() ? "" : fmt::format(" --{} {}", name, shell_word(value));
}

std::string count_flag(const std::string& name, int64_t value) {
    return flag(name, value != 0 ? std::to_string(value) : "");
}

std::string quantizing_flags(const ModelOptions& options) {
    std::string flags;
    for (const fs::path& imatrix : options.imatrices) {
        flags += means_none(imatrix) ? flag("imatrix", "none") : path_flag("imatrix", imatrix);
    }
    const Mix& overrides = options.overrides;
    for (const auto& [pattern, type] : overrides.tensors) {
        flags += flag("tensor-type", fmt::format("{}={}", pattern, type));
    }
    return flags + flag("output-tensor-type", overrides.output) +
           flag("token-embedding-type", overrides.embedding) + (overrides.pure ? " --pure" : "");
}

std::string file_flags(const MeasureOptions& options) {
    if (options.models.uploads.empty() && options.server.url.empty()) {
        return (fs::is_regular_file(options.suite)
                    ? path_flag("suite", options.suite)
                    : flag("suite", options.suite == "quick" ? "" : options.suite)) +
               path_flag("model", options.models.model) + quantizing_flags(options.models);
    }
    std::string flags = flag("server", options.server.url) + flag("model", options.server.model) +
                        flag("preset", options.server.preset) +
                        path_flag("reference", options.models.model) +
                        path_flag("text-model", options.models.text_model) +
                        path_flag("kl-divergence-base", options.reference.kld_base) +
                        (options.reference.kld_base.empty() ? "" : " --kl-divergence");
    for (const std::string& word : options.models.uploads) {
        const size_t start = fs::exists(word) ? 0 : word.find('=') + 1;
        flags += flag("quant", word.substr(0, start) +
                                   fs::absolute(word.substr(start)).lexically_normal().string());
    }
    return flags;
}

}  // namespace

std::string path_flag(const char* name, const fs::path& path) {
    return path.empty() ? "" : flag(name, fs::absolute(path).lexically_normal().string());
}

std::string selection_flags(const MeasureOptions& options, const fs::path& headers) {
    std::string flags = file_flags(options) + path_flag("headers", headers);
    for (const fs::path& corpus : options.models.corpora) {
        flags += path_flag("corpus", corpus);
    }
    for (const auto& [name, benchmark] : options.models.benchmarks) {
        flags +=
            path_flag(name.c_str(), benchmark.file) + count_flag(name + "-tasks", benchmark.tasks);
    }
    for (const auto& [name, value] : options.worker.variables) {
        flags += flag("env", fmt::format("{}={}", name, value));
    }
    for (const auto& [name, value] : options.decode.flags) {
        flags += name == "sha256" ? "" : value.empty() ? " --" + name : flag(name, value);
    }
    const auto unless = [](const std::vector<std::string>& types, const char* usual) {
        const std::string text = fmt::to_string(fmt::join(types, ","));
        return text == usual ? "" : text;
    };
    return flags + count_flag("ctx", options.models.context) +
           count_flag("chunks", options.models.chunks) +
           count_flag("threads", options.worker.threads) +
           count_flag("batch-size", options.decode.batch) +
           count_flag("ubatch-size", options.decode.ubatch) +
           count_flag("parallel", options.decode.sequences) +
           count_flag("timeout", options.worker.timeout) + flag("device", options.worker.device) +
           flag("runner", options.worker.runner) +
           flag("n-gpu-layers",
                options.decode.device_layers ? std::to_string(*options.decode.device_layers) : "") +
           flag("cache-type-k", unless(options.decode.key_types, "f16")) +
           flag("cache-type-v", unless(options.decode.value_types, "f16")) +
           flag("flash-attn", !options.decode.flash_attention   ? ""
                              : *options.decode.flash_attention ? "on"
                                                                : "off") +
           flag("search-seconds",
                options.search.seconds ? fmt::to_string(*options.search.seconds) : "") +
           flag("reference-logits", options.reference.source) +
           flag("encoding", options.models.text.encoding) +
           (options.models.text.raw ? " --raw-bytes" : "") +
           (options.models.text.parse_special ? " --parse-special" : "") +
           (options.models.by_position ? " --by-position" : "") +
           count_flag("generate", options.models.generations) + (options.full ? " --full" : "") +
           (options.speed_gate ? flag("speed-gate", fmt::to_string(*options.speed_gate))
            : options.speed    ? " --speed"
                               : "");
}

std::string source_flags(const SourceOptions& source) {
    std::string flags = path_flag("repo", source.repository);
    for (const std::string& argument : source.cmake_arguments) {
        flags += flag("cmake", argument);
    }
    return flags;
}

std::string measuring_flags(const MeasureOptions& options, const BuildPaths& build) {
    return path_flag("build", build.folder) + selection_flags(options, build.headers);
}

void take_tasks_from_corpus(ModelOptions& options) {
    for (auto& [name, benchmark] : options.benchmarks) {
        if (benchmark.file == kTasksInCorpus && options.corpora.size() != 1) {
            throw Error("--{} needs its file, or one -f that holds the tasks", name);
        }
        benchmark.file = benchmark.file == kTasksInCorpus
                             ? std::exchange(options.corpora, {}).front()
                             : benchmark.file;
    }
}

}  // namespace quantgate
