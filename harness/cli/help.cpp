#include "harness/cli/help.h"

#include <fmt/ranges.h>

#include "base/text.h"

namespace quantgate {
namespace {

using Example = std::pair<const char*, const char*>;

const std::multimap<std::string, Example> kExamples = {
    {"quantgate", {"compare", "Judge your branch, in a llama.cpp checkout"}},
    {"quantgate", {"check --build build", "Judge a build against a baseline"}},
    {"quantgate", {"compare --help", "See a command's examples and options"}},
    {"compare", {"compare", "The working tree against its merge base"}},
    {"compare", {"compare --format md", "A comment for the pull request"}},
    {"compare", {"compare --types q4_K", "One type and its presets"}},
    {"compare", {"compare --before HEAD~1 --strict", "Show that a commit changes no result"}},
    {"compare", {"compare --filter 'speed/q5_1/*'", "Time one type"}},
    {"check", {"check --build build", "Against the shipped baseline"}},
    {"check", {"check --build build --baseline last-night", "Against a stored run"}},
    {"run", {"run --build build --out today", "Store a run, which can serve as a baseline"}},
    {"bisect", {"bisect --good HEAD~20", "Find the first bad commit since then"}},
    {"explain", {"explain models/dense/Q4_0 --before master", "Find the tensors behind a change"}},
    {"eval", {"eval --reference f16.gguf -m *-Q*.gguf -f wiki.txt", "A model card's table"}},
    {"eval", {"eval --reference f16.gguf --server localhost:8080", "Is it still the model?"}},
    {"doctor", {"doctor --build build -m model.gguf", "Find why it gives gibberish here"}},
    {"diff", {"diff last-night today", "Judge one stored run against another"}},
    {"accept", {"accept today", "Make a run's results those of baselines/"}},
    {"accept", {"accept --build build", "The same for a build that was just checked"}},
    {"accept", {"accept runs --event ID --reason 'More bits'", "Close an event of a history"}},
    {"history", {"history runs", "Say which events are open"}},
    {"history", {"history runs --repo . --pack --site public", "Bisect, pack and publish"}}};

/// In the order in which they are shown. Any other option comes first.
const std::vector<std::pair<const char*, std::string>> kGroups = {
    {"What to judge", "before after good bad build baseline repo cmake cpu headers before-headers"},
    {"Which cases", "suite types filter speed full seed search-seconds shard group"},
    {"The verdict", "expect strict equal-size max-kld speed-gate bisect"},
    {"The report", "format verbose out site scoreboard new-type timings valgrind"},
    {"Your own model",
     "model reference server preset text-model corpus chunks ctx by-position generate imatrix "
     "keep-files "
     "tensor-type tensor-type-file output-tensor-type "
     "token-embedding-type pure encoding raw-bytes parse-special hellaswag hellaswag-tasks "
     "winogrande winogrande-tasks reference-logits kl-divergence kl-divergence-base"},
    {"How the build runs",
     "threads device n-gpu-layers batch-size ubatch-size parallel cache-type-k cache-type-v "
     "flash-attn env runner timeout"},
    {"llama.cpp's own",
     "lora lora-scaled override-kv rope-scaling rope-scale rope-freq-base rope-freq-scale "
     "yarn-orig-ctx yarn-ext-factor yarn-attn-factor yarn-beta-slow yarn-beta-fast override-tensor "
     "split-mode tensor-split main-gpu cpu-moe no-kv-offload no-op-offload no-repack"},
    {"The cache", "no-cache resume keep-logits disk-budget"}};

class Help : public CLI::Formatter {
  public:
    std::string make_usage(const CLI::App* app, std::string name) const override {
        const auto [first, last] = kExamples.equal_range(app->get_name());
        size_t width = 0;
        for (auto at = first; at != last; ++at) {
            width = std::max(width, std::string_view(at->second.first).size());
        }
        std::string text = first == last ? "" : "\nExamples:\n";
        for (auto at = first; at != last; ++at) {
            text += fmt::format("  quantgate {:<{}}  # {}\n", at->second.first, width,
                                at->second.second);
        }
        return text + "\n" + Formatter::make_usage(app, name);
    }

    /// The type alone, without the ranges and lists that a mistake would show.
    std::string make_option_opts(const CLI::Option* option) const override {
        const std::string type = option->get_type_name();
        const size_t colon = type.find(':');
        const bool has_choices =
            colon != std::string::npos && contains(type.substr(colon), "|") && type.size() < 60;
        return option->get_expected_max() == 0 || option->get_type_size() == 0
                   ? ""
                   : " " + (has_choices ? type.substr(colon + 1) : type.substr(0, colon)) +
                         (option->get_required() ? " (required)" : "");
    }

    std::string make_help(const CLI::App* app, std::string name,
                          CLI::AppFormatMode mode) const override {
        if (mode == CLI::AppFormatMode::Sub || app->get_parent() == nullptr) {
            return Formatter::make_help(app, name, mode);
        }
        std::string text = make_description(app) + make_usage(app, name) + make_positionals(app);
        const auto add = [&](const std::string& group) {
            const auto options = app->get_options([&](const CLI::Option* option) {
                return option->get_group() == group && option->nonpositional() &&
                       option != app->get_help_ptr();
            });
            text += options.empty() ? "" : make_group(group, false, options);
        };
        add("Options");
        for (const auto& [group, names] : kGroups) {
            add(group);
        }
        return text;
    }
};

}  // namespace

void arrange_help(CLI::App& app) {
    const auto help = std::make_shared<Help>();
    app.formatter(help);
    for (CLI::App* command : app.get_subcommands({})) {
        command->formatter(help);
        for (CLI::Option* option : command->get_options()) {
            for (const auto& [group, names] : kGroups) {
                for (const std::string& name : split(names, ' ')) {
                    option->group(option->check_lname(name) ? group : option->get_group());
                }
            }
        }
    }
}

CLI::Validator one_of(const std::vector<std::string>& words) {
    const std::string all = fmt::to_string(fmt::join(words, "|"));
    return {[=](std::string& word) {
                const auto found = std::ranges::find(words, lower(word), lower);
                if (found == words.end()) {
                    return fmt::format("{:.100} is none of {}{}", word, all,
                                       suggestion(word, words));
                }
                word = *found;
                return std::string();
            },
            all};
}

std::string parse_failure(const CLI::App& app, const CLI::ParseError& error) {
    const std::vector<CLI::App*> chosen = app.get_subcommands();
    std::vector<std::string> words;
    for (const CLI::App* command :
         chosen.empty() ? app.get_subcommands({}) : std::vector<const CLI::App*>()) {
        words.push_back(command->get_name());
    }
    for (const CLI::Option* option : (chosen.empty() ? app : *chosen.front()).get_options()) {
        for (const std::string& name : option->get_lnames()) {
            words.push_back("--" + name);
        }
    }
    const std::string help = fmt::format("; see 'quantgate {}--help'",
                                         chosen.empty() ? "" : chosen.front()->get_name() + " ");
    for (const std::string& word : app.remaining(true)) {
        const std::string name = word.substr(0, std::min<size_t>(word.find('='), 100));
        if (const std::string nearest = suggestion(name, words); !nearest.empty()) {
            return fmt::format("{} is no {}{}", name, name.starts_with('-') ? "option" : "command",
                               nearest);
        }
    }
    return error.what() + (std::string_view(error.what()).ends_with('?') ? "" : help);
}

}  // namespace quantgate
