// eval --server, against real servers on loopback.

#include "harness/record/result.h"
#include "tests/cli/publishing.h"

namespace quantgate {
namespace {

const std::string kServed = "models/custom/server";

class Served : public Publishing {
  protected:
    void TearDown() override { std::ignore = shell("[ ! -e pids ] || kill $(cat pids)"); }

    [[nodiscard]] std::string serve(const std::string& arguments) const {
        return std::string(trim(must("$ROOT/tests/cli/serve " + arguments)));
    }

    /// Of the model's own Q8_0, behind the spoiler.
    [[nodiscard]] std::string spoiler() const {
        return serve("spoiler " + serve("llama -c 1024 -m my-Q8_0.gguf"));
    }

    static std::string eval_of(const std::string& url, const std::string& more = " --chunks 8") {
        return "eval --reference dense.gguf --server " + url + more + kCurrent;
    }

    /// The checks that fail, each with what it says.
    [[nodiscard]] Fields causes(const std::string& arguments) const {
        Fields found;
        const Finished report = gate(arguments);
        EXPECT_LT(report.status, 2) << report.err;
        for (const std::string& id : report.failing()) {
            if (id != kServed) {
                found[id.substr(kServed.size() + 1)] = report.cases.at(id).detail;
            }
        }
        return found;
    }

    static auto only(const std::string& check, const std::string& words) {
        return testing::ElementsAre(testing::Pair(check, HasSubstr(words)));
    }
};

TEST_F(Served, ItsKldIsThatOfItsFileAndASwapFails) {
    must(kQuantize + "dense.gguf my-Q4_K_M.gguf Q4_K_M");
    const std::string before = serve("llama -c 1024 -m my-Q8_0.gguf");
    const std::string after = serve("llama -c 1024 -m my-Q4_K_M.gguf");
    const Finished served = gate(eval_of(after, " -m my-Q4_K_M.gguf --chunks 32"));
    ASSERT_EQ(served.status, 0) << served.err;
    const Metrics& own = served.cases.at(kServed).metrics;
    EXPECT_NEAR(own.at("kld_mean"), served.cases.at("models/custom/Q4_K_M").metrics.at("kld_mean"),
                own.at("kld_mean_chunk_error"));
    EXPECT_THAT(served.cases.at(kServed + "/preset").detail, HasSubstr("a plain Q4_K_M"));

    must("quantgate " + eval_of(before, " --chunks 32 --out runs/1"));
    EXPECT_EQ(gate(eval_of(before + "/v1", " --chunks 32 --baseline runs/1")).status, 0);
    const Finished swapped = gate(eval_of(after, " --chunks 32 --baseline runs/1 --out runs/2"));
    EXPECT_EQ(swapped.failing(), std::set{kServed});
    EXPECT_LT(swapped.cases.at(kServed).metrics.at("tokens"), 5000);
    EXPECT_THAT(shell("quantgate diff runs/1 runs/2").out, HasSubstr("The server loses quality"));
    EXPECT_EQ(shell("quantgate history runs").status, 1);
    EXPECT_EQ(shell("quantgate report runs/1 --max-kld 0.00001").status, 1);
    EXPECT_THAT(must("quantgate report runs/1 --format md"), HasSubstr("(served)"));
}

TEST_F(Served, WithoutLogProbabilitiesItsTokensTell) {
    const auto bare = [&](const std::string& file) {
        return serve("spoiler " + serve("llama -c 1024 -m " + file)) + "/bare/v1/completions";
    };
    must("quantgate " + eval_of(bare("my-Q8_0.gguf"), " --out old"));
    const Finished swapped = gate(eval_of(bare("my-Q4_0.gguf"), " -m my-Q4_0.gguf --baseline old"));
    EXPECT_EQ(swapped.failing(), std::set{kServed});
    EXPECT_NEAR(std::log2(swapped.cases.at(kServed).metrics.at("kld_mean") /
                          swapped.cases.at("models/custom/Q4_0").metrics.at("kld_mean")),
                0, 1);
    EXPECT_THAT(swapped.out, HasSubstr("no log-probabilities"));
}

TEST_F(Served, AnotherChatTemplateIsNamed) {
    copy_with("chat.gguf", chat_template());
    copy_with("other.gguf", chat_template(" - "));
    must("cp chat.gguf dense.gguf");
    const std::string sound = serve("llama -c 1024 -m chat.gguf");
    const std::string other = serve("llama -c 1024 -m other.gguf");
    for (const char* route : {"", "/v1", "/v1/chat/completions"}) {
        EXPECT_THAT(causes(eval_of(sound + route)), testing::IsEmpty());
        EXPECT_THAT(causes(eval_of(other + route)), only("chat-template", ""));
    }
    must(R"(for i in {1..9}; do
        echo '{"messages": [{"role": "user", "content": "Say '$i'."}, {"role": "assistant", "content": "No."}]}'
    done > chats.jsonl)");
    EXPECT_THAT(causes(eval_of(sound, " -f chats.jsonl")), testing::IsEmpty());
}

TEST_F(Served, WhatItsSettingsAndFilesSpoilIsNamed) {
    const auto with = [&](const std::string& settings) {
        return causes(eval_of(serve("llama " + settings)));
    };
    must(kPython + "spoil_tokenizer.py dense.gguf scores.gguf scores; " + kPython +
         "spoil_tokenizer.py dense.gguf no-bos.gguf no-bos");
    EXPECT_THAT(with("-m scores.gguf"), only("tokenizer", "tokens of"));
    EXPECT_THAT(with("-m no-bos.gguf"), only("tokenizer", "BOS"));
    EXPECT_THAT(with("-m my-Q8_0.gguf --context-shift"), only("context", "dropping earlier"));
    EXPECT_THAT(with("-m my-Q4_0.gguf --alias best-q8_0"), only("preset", "plain Q8_0"));
    EXPECT_THAT(with("-m my-Q8_0.gguf -ctk q4_0"), only("preset", "plain Q8_0"));
    EXPECT_THAT(with("-m my-Q8_0.gguf --temp 0.2 --top-k 2 --repeat-penalty 2"),
                testing::IsEmpty());
}

TEST_F(Served, WhatIsSpoiltOnTheWayIsNamed) {
    const std::string url = spoiler();
    const auto with = [&](const std::string& way) {
        return causes(eval_of(url + "/" + way + "/v1/completions", " --chunks 16"));
    };
    EXPECT_THAT(with("cut"), only("context", "gave no error"));
    EXPECT_THAT(with("mute"), only("chinese", "is empty"));
    EXPECT_THAT(with("cold"), only("sampler", "temperature of 0.7"));
    EXPECT_THAT(with("bare+hot"), only("sampler", "another seed"));
    EXPECT_THAT(with("bare+penalty"), only("sampler", "repetition penalty"));
    EXPECT_THAT(must("quantgate " + eval_of(url + "/narrow/v1")), HasSubstr("not switched off"));
    EXPECT_THAT(with("busy"), testing::IsEmpty());
}

TEST_F(Served, TroubleGivesNoVerdictAndKeepsWhatWasScored) {
    const std::string url = spoiler();
    for (const auto& [way, words] : std::vector<std::pair<std::string, std::string>>{
             {"stall", "stalled"}, {"garble", "no completion"}, {"die", "does not answer"}}) {
        const std::string eval =
            eval_of(fmt::format("{}/{}/v1", url, way), " --chunks 24 --timeout 3");
        const Finished cut = gate(fmt::format("{} --max-kld 0 --out {}", eval, way));
        EXPECT_EQ(cut.status, 2);
        EXPECT_THAT(cut.err, HasSubstr(words));
        const Finished kept = gate("report " + way);
        EXPECT_EQ(kept.status, 2);
        EXPECT_GT(kept.cases.at(kServed).metrics.at("tokens"), 100);
        if (way == "garble") {
            EXPECT_THAT(must("touch mended; quantgate " + eval + " --resume 2>&1"),
                        HasSubstr("resuming"));
            EXPECT_THAT(must("quantgate " + eval + " --resume 2>&1; rm mended"),
                        Not(HasSubstr("resuming")));
        }
    }
    const std::string again = spoiler();
    for (const char* way : {"/babble/v1/completions", "/positive/v1"}) {
        EXPECT_EQ(gate(eval_of(again + way)).status, 2);
    }
}

TEST_F(Served, ALongPromptThatIsRefusedForAnotherReasonEarnsNoPass) {
    const Finished refused =
        gate(eval_of(spoiler() + "/picky/v1/completions", " --chunks 4 --out run"));
    EXPECT_EQ(refused.status, 2);
    EXPECT_THAT(refused.err, HasSubstr("I dislike"));
    EXPECT_THAT(must("cat run/*.csv"),
                testing::AllOf(HasSubstr("status 400"), Not(HasSubstr("I dislike"))));
}

TEST_F(Served, TheKeyAndTheRequestsGoNowhereElse) {
    const std::string key = "sk-my-very-own-key";
    const std::string server = serve("llama -m my-Q8_0.gguf --api-key " + key);
    const std::string url = serve("spoiler " + server);
    EXPECT_THAT(gate(eval_of(server)).err, HasSubstr("QUANTGATE_API_KEY"));
    const std::string with_key =
        fmt::format("QUANTGATE_API_KEY={} http_proxy={}/proxied quantgate ", key, url);
    own_cache();
    must(with_key + eval_of(server, " --chunks 2 --out run --verbose") + " &> said");
    EXPECT_EQ(shell(with_key + eval_of(url + "/echo") + " --format json &>> said").status, 2);
    EXPECT_EQ(shell("grep -r " + key + " said run cache").status, 1);
    EXPECT_THAT(gate(eval_of(url + "/redirect")).err, HasSubstr("redirect"));
    EXPECT_EQ(shell("grep -v '^/echo\\|^/redirect' requests.log").out, "");
    EXPECT_THAT(gate(eval_of("http://me:" + key + "@" + server)).err,
                testing::AllOf(HasSubstr("no password"), Not(HasSubstr(key))));
}

TEST_F(Served, OllamaIsScoredAndItsSilentCutIsNamed) {
    must("echo 'FROM ./my-Q4_0.gguf' > sound; (cat sound; echo 'PARAMETER num_ctx 100') > short");
    const std::string url = serve("ollama sound");
    for (const char* route : {"", "/v1"}) {
        const Finished served = gate(eval_of(url + route, " -m mine my-Q4_0.gguf"));
        ASSERT_EQ(served.status, 0) << served.out << served.err;
        const Metrics& own = served.cases.at(kServed).metrics;
        EXPECT_NEAR(own.at("kld_mean"),
                    served.cases.at("models/custom/Q4_0").metrics.at("kld_mean"),
                    3 * own.at("kld_mean_chunk_error"));
    }
    // That route gives no log-probabilities, and cannot switch ollama's own penalty off.
    EXPECT_THAT(causes(eval_of(url + "/v1/completions")), only("sampler", "repetition penalty"));
    EXPECT_THAT(causes(eval_of(serve("ollama short"))), only("context", "gave no error"));
}

}  // namespace
}  // namespace quantgate
