#pragma once

#include <nlohmann/json.hpp>

#include "base/machine.h"
#include "tests/cli/fixture.h"

namespace quantgate {

/// Starts on a branch of a git repository of today's llama.cpp, in the folder `repo`.
class InRepository : public Cli {
  protected:
    static inline const std::string kKernels = "ggml/src/ggml-cpu/arch/x86/quants.c";
    static inline const std::string kQuantizers = "ggml/src/ggml-quants.c";
    static inline const std::string kDot = "ggml_vec_dot_q4_1_q8_1";

    void SetUp() override {
        NEEDS("builds/current");
        if (cpu_features().find("avx2") == std::string::npos) {
            GTEST_SKIP() << "the edits are to AVX2 kernels";
        }
        must("$ROOT/tests/cli/make-repository $BUILDS/current repo");
    }

    /// Replaces the first `from` after the start of a function. Returns the line's number.
    int edit(const std::string& file, const std::string& function, const std::string& from,
             const std::string& to) const {
        std::string text = read_file(path("repo/" + file));
        const size_t at = text.find(from, text.find("void " + function + "("));
        write_file(path("repo/" + file), text.replace(at, from.size(), to));
        return 1 + static_cast<int>(std::ranges::count(text.substr(0, at), '\n'));
    }

    /// Returns its id.
    std::string commit(const std::string& subject) const {
        return must(fmt::format("cd repo; git commit -qam '{}'; git rev-parse HEAD", subject))
            .substr(0, 40);
    }

    /// Runs quantgate in the repository, and expects that exit status.
    nlohmann::json report(const std::string& arguments, int status) const {
        const Finished finished = shell("cd repo; quantgate " + arguments + " --format json");
        EXPECT_EQ(finished.status, status) << finished.err;
        return nlohmann::json::parse(finished.out);
    }
};

}  // namespace quantgate
