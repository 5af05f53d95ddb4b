// What a user has must be neither lost nor published, and a stranger's file must stay data.

#include "base/text.h"
#include "tests/cli/fixture.h"

namespace quantgate {
namespace {

using testing::AllOf;

TEST_F(Cli, ABackupBesideTheOutFolderIsLeftAlone) {
    must("quantgate run --filter quantizers/q4_0/format --out run; mv run run.previous; cp -r "
         "run.previous copy\n"
         "quantgate run --filter quantizers/q5_0/format --out run; diff -r copy run.previous");
}

TEST_F(Cli, NoReportOrStoredRunTellsAFolderAHostOrAToken) {
    must(R"(mkdir -p 'alice/my clients'; cp $REFERENCE/evaluation.txt 'alice/my clients/text')");
    make_planted_build("alice/build", "odd-blocks");
    const std::string as_alice =
        "export QUANTGATE_DATA=$DATA HOME=$PWD/alice QUANTGATE_CACHE=$PWD/alice/cache; ";
    const std::string flags =
        " --build ~/build -f ~/'my clients'/text -c 32 --chunks 2 --env HF_TOKEN=hf_sesame "
        "--env GGML_ON=1 --runner 'env HOST=gpu7.example.invalid' --filter models/dense/Q8_0";
    const std::string failing =
        as_alice + "quantgate run --out run --filter kernels/q5_0/matmul/exact" + flags;
    const auto tells_nothing =
        AllOf(Not(HasSubstr("alice")), Not(HasSubstr("sesame")), Not(HasSubstr("gpu7")));
    for (const std::string format : {"md", "html", "json", "junit", "csv"}) {
        const Finished result = shell(fmt::format("{} --format {}", failing, format));
        EXPECT_EQ(result.status, 1) << result.err;
        EXPECT_THAT(result.out, AllOf(tells_nothing, HasSubstr("GGML_ON=1"))) << format;
        EXPECT_THAT(shell(fmt::format("{}quantgate report run --format {}", as_alice, format)).out,
                    tells_nothing)
            << format;
    }
    EXPECT_THAT(must("grep -r '' run"), AllOf(tells_nothing, Not(HasSubstr("clients"))));
    EXPECT_EQ(shell("grep -rl sesame alice/cache").out, "");
    EXPECT_THAT(must(as_alice + "quantgate run" + flags), tells_nothing);  // a model card
    EXPECT_THAT(shell(as_alice + "quantgate run --format json --build ~/none").out, tells_nothing);

    const std::string text = shell(failing).out;
    EXPECT_THAT(text, Not(HasSubstr("alice")));
    EXPECT_EQ(shell(as_alice + help_in(text)).status, 1);
    EXPECT_THAT(
        shell(as_alice + "quantgate check --baseline run" + replace_all(flags, "sesame", "other"))
            .err,
        HasSubstr("unlike protocols"));
}

class Chats : public Cli {
  protected:
    static inline const std::string kEval = "quantgate eval -m chat.gguf -f chats.jsonl -c 32";
    static inline const std::string kEndless =
        "{% for a in range(99999) %}{% for b in range(99999) %}{% for c in range(99999) %}{% "
        "endfor %}{% endfor %}{% endfor %}";

    void SetUp() override {
        NEEDS("venv");
        const std::string chat =
            R"({"messages": [{"role": "user", "content": "My secret"}, {"role": "assistant", "content": "is safe"}]})";
        write_file(path("chats.jsonl"), chat + "\n" + chat);
    }

    void set_template(const std::string& text) const {
        must("$DATA/venv/bin/python $ROOT/tests/python/set_metadata.py $REFERENCE/dense.gguf "
             "chat.gguf " +
             shell_word("tokenizer.chat_template=\"" + text + "\""));
    }
};

TEST_F(Chats, ATemplateHasLimitsAndItsWordsAreOnlyText) {
    for (const auto& [text, words] : std::map<std::string, std::string>{
             {kEndless, "limit of time"},
             {"{{ 'x' * (messages|length * 1000000000) }}", "limit of memory"},
             {R"({{ raise_exception('\u001b[2J\u009bgone') }})", "line 1:  [2J gone"}}) {
        set_template(text);
        const Finished result = shell("timeout -s KILL 100 " + kEval);
        EXPECT_EQ(result.status, 2) << text;
        EXPECT_THAT(result.err, HasSubstr(words));
    }
}

TEST_F(Chats, AnEndedRunLeavesNoPythonAndNoConversation) {
    own_cache();
    set_template(kEndless);
    for (const char* signal : {"TERM", "KILL"}) {
        must(fmt::format(R"sh(MARK=$PWD {} & quantgate=$!
            python() {{ for p in $(pgrep -f 'python.*render[.]py'); do grep -qz "^MARK=$PWD$" /proc/$p/environ && return; done; false; }}
            for i in {{1..900}}; do python && break; sleep 0.1; done; python
            kill -{} $quantgate
            for i in {{1..30}}; do python || exit 0; sleep 0.1; done; exit 1)sh",
                         kEval, signal));
    }
    EXPECT_EQ(shell("grep -rl 'My secret' cache").out, "");
}

TEST_F(Cli, ConvertingRunsNoCodeOfTheModels) {
    NEEDS("venv");
    must(R"(mkdir model llama
        echo '{"auto_map": {"AutoTokenizer": ["own.Own", null]}, "tokenizer_class": "Own"}' > model/tokenizer_config.json
        echo "open('$PWD/ran', 'w'); Own = 0" > model/own.py
        echo 'import sys, transformers; transformers.AutoTokenizer.from_pretrained(sys.argv[1], trust_remote_code=True)' > llama/convert_hf_to_gguf.py)");
    const std::string convert = "HF_HOME=$PWD/hub $DATA/venv/bin/python -B "
                                "$ROOT/model/hub/any_model.py model --llama llama";
    EXPECT_THAT(shell(convert).err, HasSubstr("add --trust-remote-code"));
    EXPECT_FALSE(fs::exists(path("ran")));
    EXPECT_EQ(shell(convert + " --trust-remote-code").status, 2);
    EXPECT_TRUE(fs::exists(path("ran")));
}

}  // namespace
}  // namespace quantgate
