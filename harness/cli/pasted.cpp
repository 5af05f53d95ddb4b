#include "harness/cli/pasted.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

namespace quantgate {
namespace {

const std::map<std::string, std::string> kSpellings = {
    {"-ctk", "--cache-type-k"},   {"-ctv", "--cache-type-v"},   {"-dev", "--device"},
    {"-fa", "--flash-attn"},      {"-ngl", "--n-gpu-layers"},   {"--gpu-layers", "--n-gpu-layers"},
    {"-np", "--parallel"},        {"-ot", "--override-tensor"}, {"-sm", "--split-mode"},
    {"-ts", "--tensor-split"},    {"-mg", "--main-gpu"},        {"-cmoe", "--cpu-moe"},
    {"-nkvo", "--no-kv-offload"}, {"-nr", "--no-repack"},       {"-ub", "--ubatch-size"}};

/// They set up logging, loading, scheduling and sampling, which scoring does without.
constexpr const char* kIdleSwitches =
    "--mmap --no-mmap --mlock -dio --direct-io -ndio --no-direct-io --check-tensors --warmup "
    "--no-warmup --perf --no-perf --no-escape --offline -v --log-verbose --log-disable --log-jsonl "
    "--no-log-jsonl --log-prefix --no-log-prefix --log-timestamps --no-log-timestamps --ignore-eos "
    "--context-shift --no-context-shift -kvo --kv-offload --repack --op-offload --no-host "
    "--swa-full -kvu --kv-unified -no-kvu --no-kv-unified -bs --backend-sampling";
constexpr const char* kIdleOptions =
    "-s --seed -fit --fit -fitt --fit-target -fitc --fit-ctx --log-file --log-colors -lv "
    "--verbosity --log-verbosity --numa -tb --threads-batch -C --cpu-mask -Cr --cpu-range "
    "--cpu-strict --prio --poll -Cb --cpu-mask-batch -Crb --cpu-range-batch --cpu-strict-batch "
    "--prio-batch --poll-batch -dt --defrag-thold -n --predict --n-predict --keep -lm --load-mode "
    "-lzm --lazy-mode --ppl-output-type --spec-draft-type-k -ctkd --cache-type-k-draft "
    "--spec-draft-type-v -ctvd --cache-type-v-draft --temp --temperature --top-k --top-p --min-p "
    "--samplers --sampler-seq --sampling-seq --top-nsigma --top-n-sigma --xtc-probability "
    "--xtc-threshold --typical --typical-p --repeat-last-n --repeat-penalty --presence-penalty "
    "--frequency-penalty --dry-multiplier --dry-base --dry-allowed-length --dry-penalty-last-n "
    "--dry-sequence-breaker --adaptive-target --adaptive-decay --dynatemp-range --dynatemp-exp "
    "--mirostat --mirostat-lr --mirostat-ent -l --logit-bias --grammar --grammar-file -j "
    "--json-schema -jf --json-schema-file";

/// The other flags of llama-perplexity, by what to do instead.
const std::map<std::string, const char*> kNotTaken = {
    {"download the file, and name it with -m",
     "-mu --model-url -dr --docker-repo -hf -hfr --hf-repo -hff --hf-file -hft --hf-token -cl "
     "--cache-list"},
    {"put the text in a file, and name it with -f", "-p --prompt -bf --binary-file -e --escape"},
    {"name the tensors with -ot", "-ncmoe --n-cpu-moe -ncffn --n-cpu-ffn"},
    {"see 'quantgate --help'", "--usage --completion-bash --list-devices"},
    {"run llama-perplexity, and give its log to 'quantgate import'",
     "--ppl-stride --multiple-choice --multiple-choice-tasks --rpc --ple --moe-cache-mib "
     "--moe-cache-cpu-share --control-vector --control-vector-scaled "
     "--control-vector-layer-range"}};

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
    const bool eval = !arguments.empty() && is_among(arguments[0], "eval doctor");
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
        for (const auto& [advice, flags] : kNotTaken) {
            if (eval && is_among(name, flags)) {
                throw Error("{} does not take llama.cpp's {}; {}", arguments[0], name, advice);
            }
        }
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
