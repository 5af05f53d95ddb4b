// The independent forward pass on its own.
//
//   forward logits MODEL TOKEN...      writes every position's logits as floats
//   forward speed MODEL BUILD CONTEXT  times it beside the build's run of the same file

#include <fmt/format.h>

#include <algorithm>
#include <chrono>

#include <fmt/format.h>

#include "base/machine.h"
#include "harness/run/tested_build.h"
#include "harness/worker/llama.h"
#include "model/forward/forward.h"

namespace quantgate {
namespace {

double seconds(const std::function<void()>& work) {
    const auto start = std::chrono::steady_clock::now();
    work();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

std::string race(const Target& target, const fs::path& path, int context) {
    const Gguf model(path);
    const ForwardPass pass(model, float_reader(model), target.threads);
    Worker worker(target);
    worker.connection().set_time_limit(3600);
    Llama llama(worker);
    llama.load(path, {.context = context, .threads = target.threads});
    const std::vector<Token> tokens(context, 100);
    std::vector<double> ratios;
    while (ratios.size() < 9) {
        const double ours = seconds([&] { std::ignore = pass.logits(tokens, context / 2); });
        ratios.push_back(seconds([&] { llama.decode(tokens, 0, context / 2); }) / ours);
    }
    std::ranges::sort(ratios);
    return fmt::format(
        "the build takes {:.2f} times as long (median of 9 interleaved pairs, {:.2f} to {:.2f})\n",
        ratios[4], ratios.front(), ratios.back());
}

}  // namespace
}  // namespace quantgate

int main(int argc, char** argv) try {
    using namespace quantgate;
    const std::vector<std::string> words(argv, argv + argc);
    if (words.at(1) == "logits") {
        std::vector<Token> tokens;
        std::transform(words.begin() + 3, words.end(), std::back_inserter(tokens),
                       [](const auto& word) { return std::stoi(word); });
        const Gguf model(words.at(2));
        const auto logits =
            ForwardPass(model, float_reader(model), usable_cores()).logits(tokens, 0);
        return std::fwrite(logits.data(), sizeof(float), logits.size(), stdout) == logits.size()
                   ? 0
                   : 2;
    }
    const TestedBuild build(find_build(words.at(3)), {}, {});
    fmt::print("{}", race(build.target(), words.at(2), std::stoi(words.at(4))));
} catch (const std::exception& error) {
    std::fprintf(stderr, "forward: %s\n", error.what());
    return 2;
}
