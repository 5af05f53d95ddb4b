#include "harness/cli/request.h"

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

std::string file_flags(const Options& options) {
    if (options.uploads.empty()) {
        return (fs::is_regular_file(options.suite) ? path_flag("suite", options.suite)
                                                   : flag("suite", options.suite)) +
               path_flag("model", options.model) + path_flag("imatrix", options.imatrix);
    }
    std::string flags = path_flag("reference", options.model) +
                        path_flag("kl-divergence-base", options.kld_base) +
                        (options.kld_base.empty() ? "" : " --kl-divergence");
    for (const std::string& word : options.uploads) {
        const size_t start = fs::exists(word) ? 0 : word.find('=') + 1;
        flags += flag("quant", word.substr(0, start) +
                                   fs::absolute(word.substr(start)).lexically_normal().string());
    }
    return flags;
}

}  // namespace

std::string path_flag(const char* name, const fs::path& path) {
    return path.empty() ? "" : flag(name, fs::absolute(path).lexically_normal());
}

std::string selection_flags(const Request& request) {
    const Options& options = request.options;
    std::string flags = file_flags(options) + path_flag("headers", request.headers);
    for (const fs::path& corpus : options.corpora) {
        flags += path_flag("corpus", corpus);
    }
    for (const auto& [name, quiz] : options.quizzes) {
        flags += path_flag(name.c_str(), quiz.file) + count_flag(name + "-tasks", quiz.tasks);
    }
    const auto unless = [](const std::string& text, const char* usual) {
        return text == usual ? "" : text;
    };
    return flags + count_flag("ctx", options.context) + count_flag("chunks", options.chunks) +
           count_flag("threads", options.threads) + count_flag("batch-size", options.batch) +
           count_flag("timeout", options.timeout) + flag("device", options.device) +
           flag("n-gpu-layers",
                options.device_layers ? std::to_string(*options.device_layers) : "") +
           flag("cache-type-k", unless(options.key_type, "f16")) +
           flag("cache-type-v", unless(options.value_type, "f16")) +
           flag("flash-attn", options.flash_attention ? "on" : "") +
           flag("reference-logits", options.reference) + flag("encoding", options.text.encoding) +
           (options.text.raw ? " --raw-bytes" : "") + (options.full ? " --full" : "") +
           (request.speed_gate ? flag("speed-gate", fmt::to_string(*request.speed_gate))
            : request.speed    ? " --speed"
                               : "");
}

std::string measuring_flags(const Request& request) {
    return path_flag("build", request.build) + selection_flags(request);
}

void take_quizzes_from_corpus(Options& options) {
    for (auto& [name, quiz] : options.quizzes) {
        if (quiz.file == kQuizInCorpus && options.corpora.size() != 1) {
            throw Error("--{} needs its file, or one -f that holds the tasks", name);
        }
        quiz.file =
            quiz.file == kQuizInCorpus ? std::exchange(options.corpora, {}).front() : quiz.file;
    }
}

}  // namespace quantgate
