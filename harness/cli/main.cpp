#include <csignal>
#include <cstdio>

#include "base/error.h"
#include "base/interrupt.h"
#include "base/system.h"
#include "base/text.h"
#include "harness/cli/flags.h"
#include "harness/cli/help.h"
#include "harness/cli/llama_flags.h"
#include "harness/cli/pasted.h"
#include "harness/report/history_report.h"
#include "harness/report/report.h"
#include "harness/worker/timesheet.h"
#include "harness/workflow/accept.h"
#include "harness/workflow/bisect.h"
#include "harness/workflow/commands.h"
#include "harness/workflow/history.h"
#include "harness/workflow/inspection.h"
#include "harness/workflow/privacy.h"
#include "harness/workflow/steps.h"
#include "harness/workflow/stored.h"

namespace quantgate {
namespace {

enum ExitStatus { kPass = 0, kFail = 1, kCannotJudge = 2, kBisectSkip = 125 };

bool wants_colour() {
    const char* refusal = std::getenv("NO_COLOR");
    const char* terminal = std::getenv("TERM");
    return is_terminal(stdout) && (refusal == nullptr || *refusal == 0) &&
           (terminal == nullptr || std::string_view(terminal) != "dumb");
}

Redactor redactor_for(const Request& request) {
    const std::string& format = request.report.format;
    return {format == "text"                                        ? Audience::terminal
            : format == "md" || format == "html" || format == "svg" ? Audience::anyone
                                                                    : Audience::programs,
            measuring_flags(request.options, request.build) + source_flags(request.source) +
                path_flag("before", request.before.folder) +
                path_flag("baseline", request.baseline)};
}

/// A message may quote a model's file, or a program's last words.
void complain(const std::string& message) {
    std::fputs("quantgate: ", stderr);
    for (const std::string& line : lines_of(message)) {
        std::fprintf(stderr, "%s\n", one_line(line).c_str());
    }
}

std::string render(const Diff& diff, const Request& request) {
    const ReportOptions& report = request.report;
    const std::map<std::string, std::string (*)(const Diff&)> whole = {
        {"json", json_report},   {"benchmark", benchmark_report}, {"csv", csv_report},
        {"junit", junit_report}, {"html", html_report},           {"svg", svg_report}};
    if (whole.contains(report.format)) {
        return whole.at(report.format)(diff);
    }
    const View view{report.scoreboard         ? scoreboards_of(diff)
                    : report.new_type.empty() ? tables_of(diff)
                                              : new_type_tables(diff, report.new_type),
                    !report.scoreboard && report.new_type.empty(),
                    wants_colour(),
                    report.verbose,
                    request.criteria.strict,
                    asks_for_speed(request.options)};
    return report.format == "md" ? markdown_report(diff, view) : text_report(diff, view);
}

/// The command line: its commands, and what the one that ran came to.
class Program {
  public:
    explicit Program(Request& request) : request_(request) {
        app_.set_version_flag("--version", "quantgate " QUANTGATE_VERSION);
        app_.require_subcommand(0, 1);
        add_measuring_commands();
        add_eval();
        add_storage_commands();
        add_accept();
        add_history();
        add_inspections();
        arrange_help(app_);
    }

    int run(std::vector<std::string> arguments) {
        try {
            std::reverse(arguments.begin(), arguments.end());
            app_.parse(arguments);
        } catch (const CLI::Success& help) {
            return app_.exit(help);
        } catch (const CLI::ParseError& error) {
            request_.criteria.bisect = false;  // a mistyped command must not skip every commit
            throw Error("{}", parse_failure(app_, error));
        }
        if (app_.get_subcommands().empty()) {
            std::fputs(app_.help().c_str(), stderr);
        }
        return status_;
    }

  private:
    void print(const std::string& text, int status) {
        if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() ||
            std::fflush(stdout) != 0) {
            throw Error("cannot write the report to standard output");
        }
        status_ = status;
    }

    CLI::App& judging(const char* name, const char* help, Evidence (*body)(const Request&)) {
        CLI::App& command = *app_.add_subcommand(name, help)->callback([this, body] {
            take_tasks_from_corpus(request_.options.models);
            request_.options.speed |= request_.report.format == "benchmark";
            const Diff diff = decide(redactor_for(request_)(body(request_)));
            if (diff.decision() != Decision::no_verdict) {
                print(render(diff, request_), diff.passed() ? kPass : kFail);
            } else if (diff.grounds != Grounds::none || diff.source_change) {
                print(render(diff, request_),
                      request_.criteria.bisect ? kBisectSkip : kCannotJudge);
                complain(diff.inconclusive());
            } else {
                throw Error("{}", diff.inconclusive());
            }
        });
        add_output(command, request_);
        return command;
    }

    CLI::App& inspecting(const char* name, const char* help, Printed (*body)(const Request&)) {
        return *app_.add_subcommand(name, help)->callback([this, body] {
            const Printed printed = body(request_);
            print(printed.text, static_cast<int>(printed.status));
        });
    }

    void add_choice(CLI::App& command, const char* name, const std::vector<std::string>& words,
                    const char* help) {
        command.add_option(name, request_.word, help)->transform(one_of(words));
    }

    void add_measuring_commands() {
        CLI::App& run =
            judging("run", "Measure; fails on faults that need no baseline", run_command);
        add_path(run, "--keep-files", request_.kept_files, "DIR", "Keep the quantized files there");
        CLI::App& check = judging("check", "Measure, and judge against a baseline", check_command);

        CLI::App& compare = judging(
            "compare", "Judge a change: of a git checkout, or between two builds", compare_command);
        add_path(compare, "--before", request_.before.folder, "REF|BUILD",
                 "Without the change (default: the merge base with master)");
        add_path(compare, "--after", request_.build.folder, "REF|BUILD",
                 "With it (default: the working tree)");
        add_source(compare, request_.source);
        add_cpus(compare, request_.source);
        add_path(compare, "--headers", request_.build.headers, "DIR",
                 "A checkout with the headers that --after lacks");
        add_selection(compare, request_);

        CLI::App& bisect = judging("bisect", "Find the first bad commit", bisect_command);
        add_path(bisect, "--good", request_.before.folder, "REF", "A commit without the failure")
            ->required();
        add_path(bisect, "--bad", request_.build.folder, "REF", "One with it (default: HEAD)");
        add_source(bisect, request_.source);
        add_selection(bisect, request_);

        CLI::App& explain = judging(
            "explain", "Judge one case, and say where its change comes from", explain_command);
        explain
            .add_option("case", request_.word,
                        "A case's id, such as models/dense/Q4_0, or a GGUF file")
            ->required();
        add_model(explain, "--reference", request_.options.models.model,
                  "The model that the file is a quant of");
        CLI::Option* before = add_path(explain, "--before", request_.before.folder, "REF|BUILD",
                                       "Judge against this, not a baseline");
        add_path(explain, "--after", request_.build.folder, "REF|BUILD", "As in compare")
            ->needs(before);
        add_source(explain, request_.source);
        for (CLI::App* command : {&compare, &explain}) {
            add_path(*command, "--before-headers", request_.before.headers, "DIR",
                     "A checkout with the headers that --before lacks");
            command
                ->add_option("--speed-gate", request_.options.speed_gate,
                             "As --speed, and fail on a slowdown beyond this")
                ->type_name("PERCENT")
                ->check(up_to(100));
        }
        for (CLI::App* command : {&run, &check, &explain}) {
            add_build(*command, request_);
            add_selection(*command, request_);
        }
    }

    void add_eval() {
        MeasureOptions& options = request_.options;
        CLI::App& eval =
            judging("eval", "Score existing GGUF files, or a running server", eval_command);
        CLI::Option* reference =
            add_model(eval, "--reference", options.models.model, "The model to score them against");
        eval.add_option("-m,--quant,--model", options.models.uploads,
                        "The files; NAME=FILE names one. With --server, also its model's name")
            ->type_name("GGUF");
        add_model(eval, "--text-model", options.models.text_model,
                  "The language model, where the files are vision projectors");
        CLI::Option* base =
            add_path(eval, "--kl-divergence-base,--save-all-logits", options.reference.kld_base,
                     "FILE", "Write llama-perplexity's base file of the reference");
        eval.add_flag("--kl-divergence", request_.kld_reading,
                      "Read that file instead, as the reference")
            ->needs(base);
        add_build(eval, request_);
        add_scoring(eval, request_);
        add_llama_flags(eval, options.decode);
        CLI::Option* server =
            eval.add_option("--server", options.server.url,
                            "Score what this server generates; its key is $QUANTGATE_API_KEY")
                ->type_name("URL")
                ->needs(reference);
        for (const std::string& name :
             split("text-model kl-divergence-base hellaswag winogrande by-position generate types "
                   "shard group speed reference-logits parse-special",
                   ' ')) {
            server->excludes("--" + name);
        }
        eval.add_option("--preset", options.server.preset,
                        "What the server should hold (default: as its model's name says)")
            ->needs(server);
    }

    void add_storage_commands() {
        CLI::App& diff = judging("diff", "Judge two stored runs", diff_command);
        add_path(diff, "old", request_.baseline, "RUN", "A run or a baseline")->required();
        add_path(diff, "new", request_.run, "RUN", "The run to judge")->required();
        add_filter(diff, request_.options);
        diff.add_flag("--equal-size", request_.equal_size,
                      "Hold each file to what the old run's files give at its size");

        CLI::App& report = judging("report", "Show one stored run", report_command);
        add_path(report, "run", request_.run, "RUN", "A run or a baseline")->required();
        add_filter(report, request_.options);

        CLI::App& import =
            judging("import", "Make a run of llama-perplexity logs or CSV tables", import_command);
        add_paths(import, "files", request_.inputs, "FILE", "Logs or tables")->required();
        import.add_option(
            "--name", request_.name,
            "A single result's case; MODEL/ names the model; custom/PRESET pairs it with eval's");
        import
            .add_option("-c,--ctx", request_.options.models.context,
                        "The context, where the source does not state it")
            ->check(CLI::PositiveNumber);
        import.add_option("--chunks", request_.options.models.chunks, "The chunks, likewise")
            ->check(CLI::PositiveNumber);
        import
            .add_option("--column", request_.columns,
                        "The table's column for type, ppl, kld and so on; may be repeated")
            ->type_name("FIGURE=HEADING")
            ->allow_extra_args(false);
        import.add_option("--date", request_.date, "When the figures were measured, for 'history'")
            ->type_name("YYYY-MM-DD");
        add_encoding(import, request_.options);
        add_filter(import, request_.options);
        add_path(import, "--out", request_.out, "RUN", "Store the run in this folder");

        CLI::App& merge = judging("merge", "Join the shards of a run", merge_command);
        add_paths(merge, "shards", request_.inputs, "RUN", "Every shard")->required();
        add_path(merge, "--baseline", request_.baseline, "RUN",
                 "Also judge the whole against this");
        add_path(merge, "--out", request_.out, "RUN", "Store the run in this folder");
    }

    void add_accept() {
        CLI::App& accept =
            inspecting("accept", "Put a run or a build into a baseline, or accept an event",
                       [](const Request& request) { return Printed{accept_command(request)}; });
        CLI::Option* run =
            add_path(accept, "run", request_.run, "RUN", "The run, or the folder of a history");
        accept.add_option("--event", request_.event, "Accept this event of that history")
            ->type_name("ID")
            ->needs(run);
        accept
            .add_option("--reason,--known", request_.known,
                        "Why; an event and a new fault need one")
            ->type_name("TEXT");
        add_path(accept, "--baseline", request_.baseline, "DIR",
                 "The baseline to change (default: baselines/, or none for an event)");
        const size_t of_any = accept.get_options().size();
        add_selection(accept, request_);
        CLI::Option* build = add_path(accept, "--build", request_.build.folder, "DIR",
                                      "Accept this build, measuring only what the cache lacks");
        add_path(accept, "--headers", request_.build.headers, "DIR",
                 "A checkout with the headers that it lacks");
        accept.get_option("--event")->excludes("--filter");
        accept.remove_option(accept.get_option("--out"));
        const std::vector<CLI::Option*> all = accept.get_options();
        for (CLI::Option* option : std::span(all).subspan(of_any)) {
            if (option != build && !option->check_lname("filter")) {
                option->needs(build);
            }
        }
    }

    void add_history() {
        CLI::App& command = *app_.add_subcommand(
            "history", "Follow a folder of runs, and say which events are open");
        add_path(command, "folder", request_.run, "DIR", "Holds a folder for each run")->required();
        command
            .add_option("--since", request_.date,
                        "Show no earlier runs, and of their events only the open ones")
            ->type_name("RUN|DATE");
        command.add_flag("--pack", request_.pack,
                         "Store the lines that the earlier runs share only once");
        add_path(command, "--site", request_.report.site, "DIR", "Also write a static site there");
        add_path(command, "--repo", request_.source.repository, "DIR",
                 "Bisect each new event in this checkout of llama.cpp");
        add_cmake(command, request_.source);
        CLI::Option* suite =
            command
                .add_option("--suite", request_.options.suite, "The runs' suite, if it is a file")
                ->type_name("FILE");
        command.add_option("--format", request_.report.format, "The report on standard output")
            ->transform(one_of({"text", "md", "json", "html"}));
        command.callback([this, suite] {
            request_.options.suite = suite->empty() ? "" : request_.options.suite;
            const History history = history_command(request_);
            const std::string& format = request_.report.format;
            const std::string shared = fs::canonical(request_.run).filename().string();
            if (!request_.report.site.empty()) {
                write_site(request_.report.site, history_site(history, shared), kSiteMark);
            }
            const Diff verdict = history.verdict();
            print(format == "json"   ? history_json(history, shared)
                  : format == "html" ? history_html(history, shared)
                  : format == "md"   ? history_markdown(history, shared)
                                     : history_text(history, request_.run.string(), wants_colour()),
                  verdict.passed()                       ? kPass
                  : verdict.decision() == Decision::fail ? kFail
                                                         : kCannotJudge);
            if (verdict.decision() == Decision::no_verdict) {
                complain(verdict.inconclusive());
            }
        });
    }

    void add_inspections() {
        CLI::App& list = inspecting("list", "List suites, and what a build offers", list_command);
        add_choice(list, "what", {"suites", "presets", "types", "devices", "cases", "groups"},
                   "One kind, a line each; a group is a suite's cases of one type");
        add_build(list, request_);
        add_selection(list, request_);

        CLI::App& doctor = inspecting(
            "doctor", "Examine the build and the machine, or find where a model goes wrong",
            doctor_command);
        add_build(doctor, request_);
        add_worker(doctor, request_.options);
        add_patient(doctor, request_);

        CLI::App& cache = inspecting("cache", "Show, trim or clear the cache", cache_command);
        add_choice(cache, "action", {"show", "trim", "clear"}, "Default: show");
        add_disk_budget(cache, request_.options);

        CLI::App& completion =
            *app_.add_subcommand("completion", "Print a script for a shell to evaluate");
        add_choice(completion, "shell", {"bash", "zsh"}, "Default: bash");
        completion.callback([this] { print(completion_script(app_, request_.word), kPass); });
    }

    CLI::App app_{"Did this change to llama.cpp make any quant type worse?\nExit status: 0 pass, 1 "
                  "a regression or a fault, 2 could not judge.",
                  "quantgate"};
    Request& request_;
    int status_ = kCannotJudge;
};

}  // namespace
}  // namespace quantgate

int main(int argc, char** argv) {
    using namespace quantgate;
    set_up_process();
    catch_interrupts();
    open_timesheet();
    Request request;
    int status = kCannotJudge;
    try {
        status = Program(request).run(respelled(std::span(argv, argc).subspan(1)));
        std::fputs(request.report.timings ? timesheet().c_str() : "", stderr);
    } catch (const std::exception& error) {
        const char* cause =
            dynamic_cast<const std::bad_alloc*>(&error) != nullptr ? kOutOfMemory : error.what();
        complain(cause);
        const std::string message = redactor_for(request).text(cause);
        const std::string& format = request.report.format;
        std::fputs((format == "json"    ? json_error(message)
                    : format == "junit" ? junit_error(message)
                    : format == "html"  ? html_error(message)
                                        : "")
                       .c_str(),
                   stdout);
        status = request.criteria.bisect ? kBisectSkip : kCannotJudge;
    }
    if (const int number = interrupt_signal(); number != 0) {
        std::signal(number, SIG_DFL);
        std::raise(number);
    }
    return status;
}
