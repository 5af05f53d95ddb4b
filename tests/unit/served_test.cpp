#include <gmock/gmock.h>

#include <numeric>
#include <random>

#include "harness/server/dialects.h"
#include "harness/server/http.h"
#include "model/served_scoring.h"

namespace quantgate {
namespace {

TEST(ServedScoring, AFewTopTokensAndADrawGiveTheWholeKld) {
    std::mt19937 random(1);
    std::normal_distribution<float> normal;
    double exact = 0;
    double estimate = 0;
    Tally tally;
    for (int position = 0; position < 4000; ++position) {
        std::vector<float> right(200);
        std::vector<float> own(right.size());
        for (size_t i = 0; i < right.size(); ++i) {
            right[i] = 1.5F * normal(random);
            own[i] = right[i] + 0.2F * normal(random);
        }
        exact += score_token(right, own, 0).kld;
        own = log_probabilities(own);
        std::vector<Token> order(own.size());
        std::iota(order.begin(), order.end(), 0);
        std::ranges::sort(order, std::greater(), [&](Token token) { return own[token]; });
        std::vector<double> chances;
        std::ranges::transform(own, std::back_inserter(chances),
                               [](double x) { return std::exp(x); });
        const Token drawn =
            std::discrete_distribution<Token>(chances.begin(), chances.end())(random);
        Told told{.drawn = {drawn, own[drawn]}};
        for (const Token token : std::span(order).first(5)) {
            told.top.push_back({token, own[token]});
        }
        estimate += score_told(log_probabilities(right), told, {}, tally).kld;
    }
    EXPECT_NEAR(estimate / exact, 1, 0.06);
    EXPECT_GT(tally.unlisted_draws.seen, 2000);  // most of it is not in the list
    EXPECT_LT(std::abs(tally.top_draws.excess()), 4);
}

TEST(Dialects, TheOlderFormOfLogProbabilitiesIsRead) {
    const Completion read = read_completion(Route::completions, R"({"choices": [{"text": " a",
        "logprobs": {"tokens": ["token_id:7"], "token_logprobs": [-2],
                     "top_logprobs": [{"token_id:7": -2, " the": -0.5}]}}],
        "usage": {"prompt_tokens": 3}})");
    ASSERT_EQ(read.draws.size(), 1);
    EXPECT_EQ(read.draws[0].drawn.id, 7);
    EXPECT_EQ(read.draws[0].top.at(0).piece, " the");
    EXPECT_EQ(read.prompt_tokens, 3);
}

TEST(Dialects, WhatIsNoCompletionIsTrouble) {
    for (const std::string& body :
         {std::string(), std::string("<html>"), std::string("{}"), std::string(100000, '['),
          std::string(R"({"choices": []})"), std::string(R"({"choices": [{"text": 1}]})"),
          std::string(R"({"choices": [{"text": "", "logprobs": {"content": [{"token": "a",
              "logprob": -1, "top_logprobs": [{"token": "a", "logprob": 0},
                                              {"token": "b", "logprob": 0}]}]}}]})")}) {
        for (const Route route :
             {Route::llama_server, Route::ollama, Route::completions, Route::chat}) {
            EXPECT_THROW(read_completion(route, body), ServerTrouble) << body.substr(0, 50);
        }
    }
}

}  // namespace
}  // namespace quantgate
