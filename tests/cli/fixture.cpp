#include "tests/cli/fixture.h"

#include <fmt/format.h>

#include <regex>

#include <nlohmann/json.hpp>

#include "base/command.h"
#include "base/folders.h"
#include "base/text.h"

namespace quantgate {
namespace {

/// llama-perplexity may exit before its logging thread has printed the last lines, so this runs it
/// until the log is whole. Tests of benchmarks ask for 50 tasks.
constexpr const char* kPerplexityFunction = R"(perplexity() {
    for attempt in {1..20}; do
        OMP_NUM_THREADS=1 $BUILDS/9222/bin/llama-perplexity -t 1 -ngl 0 "$@" &> .log || continue
        grep -qP 'Final estimate|Same top p:|^50\t' .log && cat .log && return
    done
    return 1
}
)";

Metrics numbers(const nlohmann::json& object) {
    Metrics metrics;
    for (const auto& [name, value] : object.items()) {
        metrics[name] = value.is_number() ? value.get<double>() : NAN;
    }
    return metrics;
}

}  // namespace

std::set<std::string> Finished::types(const std::set<std::string>& outcomes) const {
    std::set<std::string> found;
    for (const auto& [id, reported] : cases) {
        if (outcomes.contains(reported.outcome)) {
            found.insert(reported.type);
        }
    }
    return found;
}

std::set<std::string> Finished::failing() const {
    std::set<std::string> ids;
    for (const auto& [id, own] : cases) {
        if (own.outcome == "fault" || own.outcome == "regressed" || own.outcome == "missing") {
            ids.insert(id);
        }
    }
    return ids;
}

Finished Cli::shell(const std::string& script) const {
    const std::string setting =
        fmt::format("cd {0}; export PATH={1}:\"$PATH\" QUANTGATE_CACHE={4}; BINARY={1}; DATA={2}; "
                    "BUILDS=$DATA/builds; export QUANTGATE_BUILD=$BUILDS/9222; "
                    "ROOT={3}; REFERENCE=$ROOT/model/reference; exec 2>.stderr\n",
                    shell_word(path("").string()), shell_word(QUANTGATE_BINARY_DIR),
                    shell_word(data_folder().string()), shell_word(resource_folder().string()),
                    shell_word(cache_.string()));
    const CommandResult result =
        run_program({"bash", "-c", setting + kPerplexityFunction + script});
    return {result.status, result.output, read_file(path(".stderr"))};
}

Finished Cli::gate(const std::string& arguments, const std::string& plant) const {
    // LD_PRELOAD cannot hold a path with a space, so the library is found by name.
    const std::string planting =
        fmt::format("LD_LIBRARY_PATH={}/tests LD_PRELOAD=libplants.so QUANTGATE_PLANT={} ",
                    shell_word(QUANTGATE_BINARY_DIR), plant);
    Finished finished = shell(
        fmt::format("{}quantgate {} --format json", plant.empty() ? "" : planting, arguments));
    const auto report = nlohmann::json::parse(finished.out);
    finished.verdict = report.at("verdict");
    finished.signature = report.value("signature", "");
    for (const auto& item : report.value("unchecked", nlohmann::json::array())) {
        finished.unchecked[item.at("id")] = item.at("why");
    }
    for (const auto& item : report.at("cases")) {
        finished.cases[item.at("id")] = {item.at("type"),
                                         item.at("outcome"),
                                         item.value("cause", ""),
                                         item.at("detail"),
                                         item.at("replay"),
                                         numbers(item.at("metrics")),
                                         numbers(item.value("change", nlohmann::json::object())),
                                         item.at("sha256")};
    }
    const auto flat = report.value("explanation", nlohmann::json::object()).flatten();
    for (const auto& [key, value] : flat.items()) {
        finished.explanation[key] = value.is_string() ? value.get<std::string>() : value.dump();
    }
    return finished;
}

std::string Cli::must(const std::string& script) const {
    const Finished finished = shell("set -eo pipefail; shopt -s inherit_errexit\n" + script);
    EXPECT_EQ(finished.status, 0) << script << "\n" << finished.out << finished.err;
    return finished.out;
}

void Cli::make_planted_build(const std::string& folder, const std::string& plant) const {
    // The worker is linked with libggml.so first, so what that needs comes before the other
    // libraries.
    must(fmt::format(R"sh(rm -rf {0}; mkdir -p {0}/lib; ln -s $BUILDS/9222/include {0}; cd {0}/lib
        ln -s $BUILDS/9222/lib/*.so* .; mv libggml.so libggml-real.so
        echo '#include <stdlib.h>
            __attribute__((constructor)) static void choose(void) {{ setenv("QUANTGATE_PLANT", "{1}", 1); }}' > choose.c
        cc -shared -fPIC choose.c -Wl,--whole-archive $BINARY/tests/libplant_objects.a -Wl,--no-whole-archive -o libggml-plant.so -Wl,-soname,libggml-plant.so
        echo 'INPUT(libggml-plant.so libggml.so.0)' > libggml.so)sh",
                     folder, plant));
}

std::string help_in(const std::string& report) {
    std::smatch found;
    std::regex_search(report, found, std::regex(R"( help  ((.*\\\n)*.*))"));
    return found.empty() ? "exit 99" : found.str(1);
}

bool installed(const std::string& relative_path) {
    const bool found = fs::exists(data_folder() / relative_path);
    EXPECT_TRUE(found || std::getenv("CI") == nullptr) << relative_path << " is missing";
    return found;
}

}  // namespace quantgate
