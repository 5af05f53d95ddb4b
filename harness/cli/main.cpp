#include <csignal>
#include <cstdio>

#include <fmt/format.h>
#include <CLI/CLI.hpp>

#include "base/error.h"
#include "base/text.h"
#include "harness/cli/commands.h"
#include "harness/report/report.h"
#include "harness/worker/pool.h"

namespace quantgate {
namespace {

enum ExitStatus { kPass = 0, kFail = 1, kCannotJudge = 2 };

const std::map<std::string, std::string (*)(const Diff&)> kReports = {
    {"text", text_report}, {"md", markdown_report}, {"json", json_report}};

void add_filter(CLI::App& command, Options& options) {
    command.add_option("--filter", options.filters, "Only cases whose id matches; may be repeated")
        ->type_name("GLOB")
        ->allow_extra_args(false);
}

CLI::Option* add_path(CLI::App& command, const char* name, fs::path& path, const char* kind,
                      const char* help) {
    // An unset shell variable must not select the default.
    const auto given = [](const std::string& text) {
        return text.empty() ? "the path is empty" : "";
    };
    return command
        .add_option_function<std::string>(
            name, [&path](const std::string& text) { path = text; }, help)
        ->type_name(kind)
        ->check(given);
}

void add_selection(CLI::App& command, Request& request) {
    constexpr int kMost = 1 << 20;
    Options& options = request.options;
    command
        .add_option("--suite", options.suite,
                    "quick (default), models, quantizers, kernels, search, nightly, or a file")
        ->type_name("NAME|FILE");
    command.add_option("--types", options.types, "Only these types or presets, in any letter case")
        ->type_name("A,B")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->transform([](const std::string& word) { return std::string(trim(word)); });
    add_filter(command, options);
    add_path(command, "--model", options.model, "GGUF",
             "An F32, F16 or BF16 model, in place of the suite's");
    add_path(command, "--corpus", options.corpus, "FILE", "UTF-8 text to score");
    add_path(command, "--imatrix", options.imatrix, "FILE", "Importance matrix, GGUF or legacy");
    command.add_option("--ctx", options.context, "Tokens in a chunk")->check(CLI::Range(4, kMost));
    command.add_option("--chunks", options.chunks, "Chunks to score")->check(CLI::Range(1, kMost));
    command.add_flag("--full", options.full,
                     "Score the suite's whole budget of chunks, as a baseline should");
    command.add_option("--threads", options.threads, "Threads in all (default: one a core)")
        ->check(CLI::Range(1, 1024));
    command.add_option("--device", options.device, "cpu (default), blas, or a ggml device's name")
        ->transform(lower);
    command
        .add_option("--reference-logits", options.reference,
                    "From quantgate's own forward pass (default), or the build's unquantized run")
        ->transform(CLI::IsMember({"independent", "build"}, CLI::ignore_case));
    command
        .add_option("--timeout", options.timeout, "Seconds after which one step counts as a hang")
        ->check(CLI::Range(1, kMost));
    command.add_option("--seed", options.seed, "First trial of the search suite")
        ->check(CLI::Range(int64_t{0}, int64_t{1} << 36));
    command.add_option("--search-seconds", options.search_seconds, "Length of the search suite")
        ->check(CLI::Range(0.0, 1e6));
    command.add_flag("--valgrind", options.valgrind,
                     "Rerun each quantizer and kernel fault under valgrind");
    add_path(command, "--out", request.out, "RUN", "Store the run in this folder");
}

void add_output(CLI::App& command, Request& request) {
    command.add_option("--format", request.format, "The report on standard output")
        ->transform(CLI::IsMember(kReports, CLI::ignore_case).description("text|md|json"));
    command.add_flag("--strict", request.strict,
                     "Also fail on 'changed' and 'improved': no functional change");
}

int print(const std::string& text, int status) {
    if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() ||
        std::fflush(stdout) != 0) {
        throw Error("cannot write the report to standard output");
    }
    return status;
}

int dispatch(int argc, char** argv, Request& request) {
    CLI::App app("Did this change to llama.cpp make any quant type worse?\n"
                 "Exit status: 0 pass, 1 a regression or a fault, 2 could not judge.",
                 "quantgate");
    app.set_version_flag("--version", "quantgate " QUANTGATE_VERSION);
    app.require_subcommand(0, 1);
    int status = kCannotJudge;
    const auto judging = [&](const char* name, const char* help,
                             Diff (*body)(const Request&)) -> CLI::App& {
        CLI::App& command = *app.add_subcommand(name, help)->callback([&, body] {
            const Diff diff = body(request);
            status = print(kReports.at(request.format)(diff), diff.passed ? kPass : kFail);
        });
        add_output(command, request);
        return command;
    };

    CLI::App& explain =
        judging("explain", "Judge one case, and say where its change comes from", explain_command);
    explain.add_option("case", request.explain, "A case's id, such as models/dense/Q4_0")
        ->required();
    CLI::Option* before = add_path(explain, "--before", request.before, "BUILD",
                                   "Judge against this build, not a baseline");
    add_path(explain, "--after", request.build, "BUILD", "The same as --build")->needs(before);

    for (CLI::App* command :
         {&judging("run", "Measure; fails on faults that need no baseline", run_command),
          &judging("check", "Measure, and judge against a baseline", check_command), &explain}) {
        add_path(*command, "--build", request.build, "DIR",
                 "A llama.cpp install prefix or build tree (default: build 9222)");
        add_path(*command, "--baseline", request.baseline, "RUN",
                 "Any run or baseline (default: baselines/)");
        add_selection(*command, request);
    }
    CLI::App& compare = judging("compare", "Measure two builds and judge", compare_command);
    add_path(compare, "--before", request.before, "BUILD", "The build without the change")
        ->required();
    add_path(compare, "--after", request.build, "BUILD", "The build with it")->required();
    add_selection(compare, request);

    CLI::App& diff = judging("diff", "Judge two stored runs", diff_command);
    add_path(diff, "old", request.baseline, "RUN", "A run or a baseline")->required();
    add_path(diff, "new", request.run, "RUN", "The run to judge")->required();

    CLI::App& accept = *app.add_subcommand("accept", "Put a run's cases into a baseline");
    add_path(accept, "run", request.run, "RUN", "The run to accept")->required();
    add_path(accept, "--baseline", request.baseline, "DIR",
             "The baseline to change (default: baselines/)");
    accept.add_option("--known", request.known, "Accept the run's new faults too, for this reason")
        ->type_name("REASON");
    add_filter(accept, request.options);
    accept.callback([&] { status = print(accept_command(request), kPass); });

    try {
        app.parse(argc, argv);
    } catch (const CLI::Success& help) {
        return app.exit(help);
    } catch (const CLI::ParseError& error) {
        throw Error("{}; see 'quantgate --help'", error.what());
    }
    if (app.get_subcommands().empty()) {
        std::fputs(app.help().c_str(), stderr);
    }
    return status;
}

}  // namespace
}  // namespace quantgate

int main(int argc, char** argv) {
    using namespace quantgate;
    catch_interrupts();
    Request request;
    int status = kCannotJudge;
    try {
        status = dispatch(argc, argv, request);
    } catch (const std::exception& error) {
        std::fprintf(stderr, "quantgate: %s\n", error.what());
        if (request.format == "json") {
            std::fputs(json_error(error.what()).c_str(), stdout);
        }
    }
    if (const int number = interrupt_signal(); number != 0) {
        std::signal(number, SIG_DFL);
        std::raise(number);
    }
    return status;
}
