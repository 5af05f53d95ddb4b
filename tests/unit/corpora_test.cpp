// JSON as a corpus, and tool calls in an answer.

#include <gmock/gmock.h>

#include "base/error.h"
#include "model/json_corpus.h"
#include "model/tool_call.h"

namespace quantgate {
namespace {

TEST(JsonCorpus, GivesItsTextsHoweverTheyAreWrapped) {
    for (const char* json : {R"({"text": "a \"b\""})"
                             "\n\n"
                             R"({"id": 2, "Text": "c"})",
                             R"(["a \"b\"", "c"])", R"([{"content": "a \"b\""}, {"content": "c"}])",
                             R"({"name": "mine", "data": [{"text": "a \"b\""}, {"text": "c"}]})"}) {
        EXPECT_EQ(read_json_corpus(json, "f").text, "a \"b\"\n\nc") << json;
    }
}

TEST(JsonCorpus, LeavesProseAloneAndRefusesWhatItCannotRead) {
    for (const char* prose :
         {"[1] A note.", "{x} is a set", "Send this:\n{\"a\": 1}\nand wait.", "42", ""}) {
        EXPECT_EQ(read_json_corpus(prose, "f").holds, JsonCorpus::Holds::no_json) << prose;
    }
    for (const std::string& json : std::vector<std::string>{
             R"([{"text": "a"}, {"te)", R"({"question": "a"})", "xt\": \"a\"}\n{\"text\": \"b\"}",
             R"([{"text": "a"}, {"messages": []}])",
             std::string(5000, '[') + std::string(5000, ']')}) {
        EXPECT_THROW(read_json_corpus(json, "f"), Error) << json.substr(0, 40);
    }
}

TEST(ToolCall, HasItsNameAndIsValidOnlyIfWhole) {
    for (const std::string answer :
         {R"(<tool_call>{"name": "get_time", "arguments": {"zone": "}"}})",
          R"(<think>{"name": "no"}</think>[TOOL_CALLS]get_time[ARGS]{"a": {}})",
          R"(to=functions.get_time<|message|>{"zone": 1})",
          "<function=get_time><parameter=zone>1</parameter></function>"}) {
        EXPECT_THAT(tool_call_in(answer), testing::FieldsAre("get_time", true)) << answer;
        EXPECT_THAT(tool_call_in(answer.substr(0, answer.size() - 1)),
                    testing::FieldsAre("get_time", false))
            << answer;
    }
    EXPECT_EQ(tool_call_in("My name is {}.").name, "");
}

}  // namespace
}  // namespace quantgate
