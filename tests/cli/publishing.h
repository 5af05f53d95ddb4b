#pragma once

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "tests/cli/fixture.h"

namespace quantgate {

/// Starts with the dense model, and its quants my-Q4_0.gguf and my-Q8_0.gguf.
class Publishing : public Cli {
  protected:
    static inline const std::string kCorpus =
        " -f $REFERENCE/evaluation.txt -c 128 --chunks 8" + kCurrent;
    static inline const std::string kEval = "eval --reference dense.gguf" + kCorpus;

    static inline const std::string kPython = "$DATA/venv/bin/python $ROOT/tests/python/";
    static inline const std::string kQuantize = "$BUILDS/9222/bin/llama-quantize ";

    void SetUp() override {
        NEEDS("builds/current");
        must(R"(cp $REFERENCE/dense.gguf .
            for preset in Q4_0 Q8_0; do $BUILDS/9222/bin/llama-quantize dense.gguf my-$preset.gguf $preset; done)");
    }

    /// By id.
    [[nodiscard]] nlohmann::json cases(const std::string& arguments) const {
        nlohmann::json all;
        const auto report =
            nlohmann::json::parse(shell("quantgate " + arguments + " --format json").out);
        for (const nlohmann::json& one : report.at("cases")) {
            all[one.at("id").get<std::string>()] = one;
        }
        return all;
    }

    void copy_with(const std::string& target, const std::string& settings) const {
        must(
            fmt::format("$DATA/venv/bin/python $ROOT/tests/python/set_metadata.py dense.gguf {} {}",
                        target, settings));
    }

    /// Writes each turn as "ROLE: TEXT</s>", and starts with BOS.
    static std::string chat_template(const std::string& colon = ": ") {
        return shell_word("tokenizer.chat_template=" +
                          nlohmann::json("{{ bos_token }}{% for m in messages %}{{ m.role + '" +
                                         colon +
                                         "' + m.content + eos_token }}"
                                         "{% endfor %}{% if add_generation_prompt %}assistant" +
                                         colon + "{% endif %}")
                              .dump());
    }
};

}  // namespace quantgate
