#include "harness/cli/llama_flags.h"

#include <regex>

#include <fmt/format.h>

namespace quantgate {
namespace {

struct Flag {
    const char* name;
    const char* form;  ///< Of its value, for people. A switch has none.
    const char* pattern;
    const char* help = "Likewise";
};

constexpr const char* kNumber = R"(-?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?)";

constexpr std::array<Flag, 20> kFlags{{
    {"lora", "FILE,...", ".+", "As in llama.cpp, for the files and their reference"},
    {"lora-scaled", "FILE:SCALE,...", ".+:N"},
    {"override-kv", "KEY=TYPE:VALUE,...",
     R"([^=]{1,127}=(int:-?\d+|float:N|bool:(true|false)|str:.{0,127}))"},
    {"rope-scaling", "none|linear|yarn", "none|linear|yarn"},
    {"rope-scale", "N", "N"},
    {"rope-freq-base", "N", "N"},
    {"rope-freq-scale", "N", "N"},
    {"yarn-orig-ctx", "N", R"(\d+)"},
    {"yarn-ext-factor", "N", "N"},
    {"yarn-attn-factor", "N", "N"},
    {"yarn-beta-slow", "N", "N"},
    {"yarn-beta-fast", "N", "N"},
    {"override-tensor", "PATTERN=BUFFER,...", ".+=.+", "Or -ot"},
    {"split-mode", "none|layer|row|tensor", "none|layer|row|tensor", "Or -sm"},
    {"tensor-split", "N,...", "N([,/]N)*", "Or -ts"},
    {"main-gpu", "N", R"(\d+)", "Or -mg"},
    {"cpu-moe", "", "", "Or -cmoe"},
    {"no-kv-offload", "", "", "Or -nkvo"},
    {"no-op-offload", "", ""},
    {"no-repack", "", "", "Or -nr"},
}};

void take(const Flag& flag, const std::string& word, LlamaFlags& flags) {
    const std::string name = flag.name;
    const bool listed = std::string_view(flag.form).ends_with(",...") && name != "tensor-split";
    for (std::string value : listed ? split(word, ',') : std::vector{word}) {
        if (value.size() > 4096 ||
            !std::regex_match(value, std::regex(replace_all(flag.pattern, "N", kNumber)))) {
            throw CLI::ValidationError("--" + name, fmt::format("expected {}", flag.form));
        }
        if (!name.starts_with("lora")) {
            flags.emplace_back(name, value);
            continue;
        }
        value += name == "lora" ? ":1" : "";
        const size_t colon = value.rfind(':');
        const fs::path file = fs::absolute(value.substr(0, colon)).lexically_normal();
        flags.emplace_back("lora-scaled", file.string() + value.substr(colon));
        flags.emplace_back("sha256", Gguf(file).sha256());
    }
}

}  // namespace

void add_llama_flags(CLI::App& command, DecodeOptions& options) {
    for (const Flag& flag : kFlags) {
        const std::string name = fmt::format("--{}", flag.name);
        CLI::Option* option =
            *flag.form == 0
                ? command.add_flag_callback(
                      name, [&] { options.flags.emplace_back(flag.name, ""); }, flag.help)
                : command
                      .add_option_function<std::string>(
                          name, [&](const std::string& word) { take(flag, word, options.flags); },
                          flag.help)
                      ->type_name(flag.form);
        option->trigger_on_parse();
    }
}

}  // namespace quantgate
