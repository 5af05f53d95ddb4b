#include "harness/cli/pasted.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

namespace quantgate {
namespace {

const std::map<std::string, std::string> kSpellings = {
    {"-ctk", "--cache-type-k"}, {"-ctv", "--cache-type-v"}, {"-dev", "--device"},
    {"-fa", "--flash-attn"},    {"-ngl", "--n-gpu-layers"}, {"--gpu-layers", "--n-gpu-layers"},
    {"-np", "--parallel"},      {"-ub", "--ubatch-size"}};

/// They set up logging, loading, scheduling and sampling, which scoring does without.
constexpr const char* kIdleSwitches =
    "--mmap --no-mmap --mlock -dio --direct-io -ndio --no-direct-io --check-tensors --warmup "
    "--no-warmup --perf --no-perf --no-escape --offline -v --log-verbose --log-disable "
    "--log-prefix "
    "--no-log-prefix --log-timestamps --no-log-timestamps --ignore-eos --no-context-shift";
constexpr const char* kIdleOptions =
    "-s --seed -fit --fit -fitt --fit-target -fitc --fit-ctx --log-file --log-colors -lv "
    "--verbosity "
    "--log-verbosity --numa -tb --threads-batch -C --cpu-mask -Cr --cpu-range --cpu-strict --prio "
    "--poll -Cb --cpu-mask-batch -Crb --cpu-range-batch --cpu-strict-batch --prio-batch "
    "--poll-batch "
    "-dt --defrag-thold -n --predict --n-predict --temp --temperature --top-k --top-p --min-p "
    "--repeat-penalty --ppl-output-type";

/// Their values may start with a dash.
constexpr const char* kTakeAnything =
    "--cmake --env --filter --known --name --runner --tensor-type";

bool is_among(const std::string& word, const char* words) {
    return std::ranges::count(split(words, ' '), word) > 0;
}

/// As in -c512 and -mmodel.gguf, or a negative number.
bool is_short_form(const std::string& word) {
    const std::string value = word.substr(2);
    return word == "-h" || std::isdigit(static_cast<unsigned char>(word[1])) != 0 ||
           (contains("bct", word.substr(1, 1)) &&
            value.find_first_not_of("=0123456789") == std::string::npos) ||
           (contains("fm", word.substr(1, 1)) &&
            (value.empty() || value.find_first_of("./") != std::string::npos || fs::exists(value)));
}

}  // namespace

std::vector<std::string> respelled(std::span<char*> arguments) {
    const bool eval = !arguments.empty() && std::string_view(arguments[0]) == "eval";
    std::vector<std::string> words;
    bool only_values = false;
    for (size_t i = 0; i < arguments.size(); ++i) {
        const std::string word = arguments[i];
        only_values |= word == "--";
        if (eval && i == 1 && fs::path(word).stem() == "llama-perplexity") {
            continue;
        }
        if (only_values || word.size() < 2 || word[0] != '-' ||
            (i > 0 && is_among(arguments[i - 1], kTakeAnything))) {
            words.push_back(word);
            continue;
        }
        const size_t equals = std::min(word.find('='), word.size());
        const std::string name = replace_all(word.substr(0, equals), "_", "-");
        if (eval && is_among(name, kIdleOptions)) {
            const bool has_value =
                equals == word.size() && i + 1 < arguments.size() &&
                (arguments[i + 1][0] != '-' ||
                 std::isdigit(static_cast<unsigned char>(arguments[i + 1][1])) != 0);
            i += has_value ? 1 : 0;
        } else if (eval && is_among(name, kIdleSwitches)) {
            continue;
        } else if (kSpellings.contains(name) || name.starts_with("--")) {
            words.push_back((kSpellings.contains(name) ? kSpellings.at(name) : name) +
                            word.substr(equals));
        } else if (is_short_form(word)) {
            words.push_back(word);
        } else {
            throw Error("{} is an unknown flag; see 'quantgate {} --help'", word.substr(0, equals),
                        i > 0 ? arguments[0] : "COMMAND");
        }
    }
    return words;
}

}  // namespace quantgate
