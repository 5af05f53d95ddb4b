#include "harness/cli/flags.h"

#include <iterator>
#include <regex>
#include <sstream>

#include "base/table.h"
#include "base/text.h"
#include "harness/binaries/cpus.h"
#include "harness/cli/help.h"
#include "harness/cli/llama_flags.h"
#include "harness/config/suite.h"
#include "model/gguf_writer.h"

namespace quantgate {
namespace {

constexpr int kMost = 1 << 20;

/// An unset shell variable must not select the default.
std::string refuse_empty(const std::string& text) {
    return text.empty() ? "the path is empty" : "";
}

void add_benchmarks(CLI::App& command, MeasureOptions& options) {
    for (const std::string name : {"hellaswag", "winogrande"}) {
        command
            .add_option_function<std::string>(
                "--" + name,
                [&options, name](const std::string& file) {
                    options.models.benchmarks[name].file = file.empty() ? kTasksInCorpus : file;
                },
                "Score this benchmark's tasks; with no FILE, they are in -f")
            ->expected(0, 1)
            ->type_name("FILE");
        command
            .add_option_function<int>(
                "--" + name + "-tasks",
                [&options, name](int count) { options.models.benchmarks[name].tasks = count; },
                "How many of them (default: 400)")
            ->check(CLI::Range(1, kMost));
    }
}

void add_compute_path(CLI::App& command, MeasureOptions& options) {
    command
        .add_option("-t,--threads", options.worker.threads, "Threads in all (default: one a core)")
        ->check(CLI::Range(1, 1024));
    command
        .add_option("--device", options.worker.device,
                    "cpu (default), a name from 'quantgate list devices', or lavapipe[-dot|-fp32]")
        ->transform(lower);
    command
        .add_option("-b,--batch-size", options.decode.batch, "Tokens to decode at once, up to -ub")
        ->check(CLI::Range(1, kMost));
    command.add_option("--ubatch-size", options.decode.ubatch, "Or -ub (default: 512)")
        ->check(CLI::Range(1, kMost));
    command
        .add_option("--n-gpu-layers", options.decode.device_layers,
                    "Or -ngl: layers on --device, or on the first GPU")
        ->transform([](const std::string& word) {
            return lower(word) == "all" || lower(word) == "auto" ? "-1" : word;
        })
        ->check(CLI::Range(-1, kMost));
    for (const auto& [name, types, help] :
         {std::tuple{"--cache-type-k", &options.decode.key_types,
                     "Or -ctk: the K cache of the files under test; several make a grid"},
          {"--cache-type-v", &options.decode.value_types, "Or -ctv: their V cache"}}) {
        command.add_option(name, *types, help)
            ->type_name("A,B")
            ->delimiter(',')
            ->allow_extra_args(false)
            ->transform([](const std::string& word) { return lower(trim(word)); });
    }
    command
        .add_option_function<std::string>(
            "--flash-attn",
            [&options](const std::string& word) {
                options.decode.flash_attention = word != "off" && word != "0" && word != "false";
            },
            "Or -fa (default: as in the baseline, or else as in the build)")
        ->expected(0, 1)
        ->transform(
            CLI::IsMember({"on", "off", "auto", "1", "0", "true", "false", ""}, CLI::ignore_case)
                .description("on|off|auto"));
    command
        .add_option("--timeout", options.worker.timeout,
                    "Seconds after which one step counts as a hang")
        ->check(CLI::Range(1, kMost));
}

void add_quantizing(CLI::App& command, ModelOptions& options) {
    const auto set_imatrices = [&options](const std::vector<std::string>& words) {
        for (const std::string& word : words) {
            for (const std::string& one : fs::exists(word) ? std::vector{word} : split(word, ',')) {
                const fs::path file = means_none(one) ? "none" : one;
                options.imatrices.insert(options.imatrices.end(),
                                         1 - std::ranges::count(options.imatrices, file), file);
            }
        }
    };
    command
        .add_option_function<std::vector<std::string>>(
            "--imatrix", set_imatrices, "Importance matrix, or none; several make a grid")
        ->type_name("FILE,...")
        ->allow_extra_args(false)
        ->check(refuse_empty);
    Mix& overrides = options.overrides;
    const auto set_tensors = [&overrides](const std::vector<std::string>& words) {
        for (const std::string& word : words) {
            const size_t equals = word.rfind('=');
            if (equals == std::string::npos || equals == 0 || equals + 1 == word.size()) {
                throw CLI::ValidationError("--tensor-type",
                                           "expected PATTERN=TYPE, not " + word.substr(0, 80));
            }
            overrides.tensors.emplace_back(lower(word.substr(0, equals)), word.substr(equals + 1));
        }
    };
    command
        .add_option_function<std::vector<std::string>>(
            "--tensor-type", set_tensors, "As llama-quantize's, for every preset; may be repeated")
        ->type_name("PATTERN=TYPE")
        ->allow_extra_args(false)
        ->trigger_on_parse();
    command
        .add_option_function<std::string>(
            "--tensor-type-file",
            [set_tensors](const std::string& file) {
                std::istringstream text(read_corpus(file).text);
                set_tensors({std::istream_iterator<std::string>(text), {}});
            },
            "Likewise, with a PATTERN=TYPE for each word")
        ->type_name("FILE")
        ->trigger_on_parse();
    command.add_option("--output-tensor-type", overrides.output, "Likewise")->type_name("TYPE");
    command.add_option("--token-embedding-type", overrides.embedding, "Likewise")
        ->type_name("TYPE");
    command.add_flag("--pure", overrides.pure, "Likewise");
}

void add_shard(CLI::App& command, MeasureOptions& options) {
    command
        .add_option_function<std::string>(
            "--shard",
            [&options](const std::string& text) {
                int length = 0;
                if (std::sscanf(text.c_str(), "%5d/%5d%n", &options.selection.shard,
                                &options.selection.shards, &length) != 2 ||
                    length != std::ssize(text) || options.selection.shard < 1 ||
                    options.selection.shard > options.selection.shards) {
                    throw CLI::ValidationError("--shard", "expected I/N, with I from 1 to N");
                }
            },
            "Only this share of the cases, for 'quantgate merge'")
        ->type_name("I/N");
    command
        .add_option("--group", options.selection.group, "Only this line of 'quantgate list groups'")
        ->type_name("SUITE/TYPE")
        ->transform(lower);
}

}  // namespace

CLI::Option* add_path(CLI::App& command, const std::string& name, fs::path& path, const char* kind,
                      const char* help) {
    return command
        .add_option_function<std::string>(
            name, [&path](const std::string& text) { path = text; }, help)
        ->type_name(kind)
        ->check(refuse_empty);
}

CLI::Option* add_paths(CLI::App& command, const std::string& name, std::vector<fs::path>& paths,
                       const char* kind, const char* help) {
    return command
        .add_option_function<std::vector<std::string>>(
            name,
            [&paths](const std::vector<std::string>& texts) {
                paths.assign(texts.begin(), texts.end());
            },
            help)
        ->type_name(kind)
        ->check(refuse_empty);
}

CLI::Option* add_model(CLI::App& command, const std::string& name, fs::path& path,
                       const char* help) {
    const auto set = [&path, name](const std::vector<std::string>& words) {
        std::vector<std::string> firsts = words;
        std::erase_if(firsts, [&](const std::string& word) { return is_later_part(word, words); });
        if (firsts.size() != 1) {
            throw CLI::ValidationError(name, "expected one model, or the parts of one");
        }
        path = firsts.front();
    };
    return command.add_option_function<std::vector<std::string>>(name, set, help)
        ->type_name("GGUF")
        ->check(refuse_empty);
}

CLI::Validator up_to(double most) {
    return {[=](const std::string& text) {
                const double value = parse_number(text).value_or(-1);
                return value >= 0 && value <= most
                           ? ""
                           : fmt::format("expected a number from 0 to {}", most);
            },
            ""};
}

void add_filter(CLI::App& command, MeasureOptions& options) {
    command
        .add_option("--filter", options.selection.filters,
                    "Only cases whose id matches; may be repeated")
        ->type_name("GLOB")
        ->allow_extra_args(false);
}

void add_encoding(CLI::App& command, MeasureOptions& options) {
    command.add_option("--encoding", options.models.text.encoding,
                       "Of your text files, such as UTF-16 or GB18030 (default: UTF-8)");
}

void add_disk_budget(CLI::App& command, MeasureOptions& options) {
    command
        .add_option("--disk-budget", options.cache.disk_budget,
                    "The most that the cache keeps (default: 10)")
        ->type_name("GIB")
        ->check(up_to(1e6));
}

void add_worker(CLI::App& command, MeasureOptions& options) {
    command
        .add_option("--runner", options.worker.runner,
                    "Start the worker through this command, such as an emulator")
        ->type_name("COMMAND");
    const auto set_variables = [&options](const std::vector<std::string>& words) {
        for (const std::string& word : words) {
            if (!std::regex_search(word.substr(0, 256), std::regex(R"(^[A-Za-z_]\w*=)"))) {
                throw CLI::ValidationError("--env", "expected NAME=VALUE");
            }
            options.worker.variables[word.substr(0, word.find('='))] =
                word.substr(word.find('=') + 1);
        }
    };
    command
        .add_option_function<std::vector<std::string>>(
            "--env", set_variables,
            "Give the build a variable, as part of the protocol; may be repeated")
        ->type_name("NAME=VALUE")
        ->allow_extra_args(false);
}

void add_build(CLI::App& command, Request& request) {
    add_path(command, "--build", request.build.folder, "DIR",
             "A llama.cpp install prefix, build tree or release (outside a checkout, the default "
             "is $QUANTGATE_BUILD or the bundled one)");
    add_path(command, "--headers", request.build.headers, "DIR",
             "A checkout with the headers that a release lacks");
    add_path(command, "--baseline", request.baseline, "RUN", "Any run or baseline");
}

void add_source(CLI::App& command, SourceOptions& source) {
    add_path(command, "--repo", source.repository, "DIR",
             "A git checkout of llama.cpp (default: the working folder)");
    add_cmake(command, source);
}

void add_cmake(CLI::App& command, SourceOptions& source) {
    command
        .add_option("--cmake", source.cmake_arguments,
                    "Give CMake this argument, for every revision; may be repeated")
        ->type_name("ARG")
        ->allow_extra_args(false);
}

void add_cpus(CLI::App& command, SourceOptions& source) {
    std::vector<std::string> names{"auto", "native"};
    std::ranges::transform(known_cpus(), std::back_inserter(names), &Cpu::name);
    command
        .add_option("--cpu", source.cpus,
                    "Also build and test for these CPUs (default: auto, by the change)")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->transform(one_of(names));
}

void add_scoring(CLI::App& command, Request& request) {
    MeasureOptions& options = request.options;
    command
        .add_option("--types", options.selection.types,
                    "Only these types or presets, in any letter case")
        ->type_name("A,B")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->transform([](const std::string& word) { return std::string(trim(word)); });
    add_filter(command, options);
    add_paths(command, "-f,--corpus,--file", options.models.corpora, "FILE",
              "Text to score; several are reported apart");
    add_encoding(command, options);
    command.add_flag("--raw-bytes", options.models.text.raw,
                     "Keep byte-order marks and Windows line ends");
    command.add_flag("--parse-special", options.models.text.parse_special,
                     "Read text such as <|im_end|> as that token");
    add_benchmarks(command, options);
    command.add_flag("--by-position", options.models.by_position,
                     "Also give KLD by position, out to -c or else the trained context");
    command
        .add_option("--generate", options.models.generations,
                    "Also compare greedy text and tool calls, from so many prompts")
        ->check(CLI::Range(2, 10000));
    command.add_option("-c,--ctx,--ctx-size", options.models.context, "Tokens in a chunk")
        ->check(CLI::Range(4, kMost));
    command.add_option("--chunks", options.models.chunks, "Chunks to score; -1 for all")
        ->check((CLI::Range(1, kMost) | CLI::Range(-1, -1)).description("N"));
    add_compute_path(command, options);
    command
        .add_option("--parallel", options.decode.sequences,
                    "Or -np: chunks in one batch, or requests in flight")
        ->check(CLI::Range(1, 64));
    add_worker(command, options);
    command
        .add_option("--reference-logits", options.reference.source,
                    "From quantgate's own forward pass, or the build's unquantized run")
        ->transform(one_of({"independent", "build"}));
    add_shard(command, options);
    command.add_flag("--speed", request.options.speed, "Also time the selected types and presets");
    command.add_flag("--no-cache", options.cache.disabled,
                     "Measure everything afresh, and keep nothing");
    command.add_flag("--resume", options.cache.resume,
                     "Reuse finished GPU and search cases, and a server's replies");
    command.add_flag("--keep-logits", options.reference.keep_logits,
                     "Store the reference as logits: faster, and far larger");
    add_disk_budget(command, options);
    command.add_flag("--timings", request.report.timings,
                     "Say how CPU time splits between the build and quantgate");
    add_path(command, "--out", request.out, "RUN", "Store the run in this folder");
}

void add_patient(CLI::App& command, Request& request) {
    MeasureOptions& options = request.options;
    CLI::Option* model = add_model(command, "-m,--model", options.models.model,
                                   "Run it on the first GPU and the CPU, and check each operation");
    const size_t of_any = command.get_options().size();
    add_paths(command, "-f,--corpus,--file", options.models.corpora, "FILE", "Further prompts");
    add_encoding(command, options);
    add_compute_path(command, options);
    add_llama_flags(command, options.decode);
    add_path(command, "--out", request.out, "DIR", "Write the bug report and the reproducer there");
    const std::vector<CLI::Option*> all = command.get_options();
    for (CLI::Option* option : std::span(all).subspan(of_any)) {
        option->needs(model);
    }
}

void add_selection(CLI::App& command, Request& request) {
    MeasureOptions& options = request.options;
    command
        .add_option("--suite", options.suite,
                    "quick (default), another of 'quantgate list suites', or a file")
        ->type_name("NAME|FILE");
    add_model(command, "-m,--model", options.models.model,
              "An F32, F16 or BF16 model, in place of the suite's");
    add_quantizing(command, options.models);
    add_scoring(command, request);
    command.add_flag("--full", options.full,
                     "Score the suite's whole budget of chunks, as 'run --out' does");
    command.add_option("--seed", options.search.seed, "First trial of the search suite")
        ->check(CLI::Range(int64_t{0}, int64_t{1} << 36));
    command.add_option("--search-seconds", options.search.seconds, "Length of the search suite")
        ->check(up_to(1e6));
    command.add_flag("--valgrind", options.valgrind,
                     "Rerun each quantizer and kernel fault under valgrind");
}

void add_output(CLI::App& command, Request& request) {
    command.add_option("--format", request.report.format, "The report on standard output")
        ->transform(one_of({"text", "md", "json", "csv", "junit", "html", "svg", "benchmark"}));
    CLI::Option* scoreboard = command.add_flag("--scoreboard", request.report.scoreboard,
                                               "In text and md: presets as columns, old and new");
    command
        .add_option("--new-type", request.report.new_type,
                    "In text and md: this preset against F16 and its neighbours in size")
        ->type_name("PRESET")
        ->excludes(scoreboard);
    command.add_flag("--verbose", request.report.verbose,
                     "In text: the counts, the tables and every case that moved");
    command.add_flag("--strict", request.criteria.strict,
                     "Also fail on 'changed' and 'improved': no functional change");
    command
        .add_option(
            "--expect", request.criteria.expectations,
            "This case or source path is meant to change, or to go unchecked; may be repeated")
        ->type_name("GLOB")
        ->allow_extra_args(false)
        ->check(refuse_empty);
    command
        .add_option("--max-kld", request.criteria.max_kld, "Fail a file whose mean KLD is higher")
        ->type_name("X")
        ->check(up_to(1e3));
    command.add_flag("--bisect", request.criteria.bisect,
                     "Exit with 125, which 'git bisect run' skips, in place of 2");
}

std::string completion_script(const CLI::App& app, const std::string& shell) {
    std::string commands;
    std::string arms;
    for (const CLI::App* command : app.get_subcommands({})) {
        commands += command->get_name() + " ";
        std::string words;
        for (const CLI::Option* option : command->get_options()) {
            // An option with fixed values has them in its type's name, as a|b.
            const std::string type = option->get_type_name();
            const size_t colon = type.find(':');
            const std::string values =
                option->check_lname("suite") ? fmt::to_string(fmt::join(shipped_suites(), " "))
                : colon != std::string::npos && type.find('|', colon) != std::string::npos
                    ? replace_all(type.substr(colon + 1), "|", " ")
                    : "";
            for (const std::string& name : option->get_lnames()) {
                words += "--" + name + " ";
                arms += option->get_type_size() == 0 || option->get_expected_max() == 0
                            ? ""
                            : fmt::format("    '{} --{}') words='{}' ;;\n", command->get_name(),
                                          name, values);
            }
            words += option->get_positional() && !values.empty() ? values + " " : "";
        }
        arms += fmt::format("    '{} '*) words='{}' ;;\n", command->get_name(), words);
    }
    return fmt::format(R"sh({}_quantgate() {{
  local words='{}--help --version'
  [ "$COMP_CWORD" = 1 ] || case "${{COMP_WORDS[1]}} ${{COMP_WORDS[COMP_CWORD-1]}}" in
{}  esac
  COMPREPLY=($(compgen -W "$words" -- "${{COMP_WORDS[COMP_CWORD]}}"))
}}
complete -o default -F _quantgate quantgate
)sh",
                       shell == "zsh" ? "autoload -U +X bashcompinit && bashcompinit\n" : "",
                       commands, arms);
}

}  // namespace quantgate
