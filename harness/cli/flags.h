// Declares each option once.

#pragma once

#include <CLI/CLI.hpp>

#include "harness/workflow/request.h"

namespace quantgate {

CLI::Option* add_path(CLI::App& command, const std::string& name, fs::path& path, const char* kind,
                      const char* help);
/// A GGUF, which may be named by all its parts.
CLI::Option* add_model(CLI::App& command, const std::string& name, fs::path& path,
                       const char* help);
CLI::Option* add_paths(CLI::App& command, const std::string& name, std::vector<fs::path>& paths,
                       const char* kind, const char* help);

/// A number from 0 to `most`. CLI::Range would let NaN through.
CLI::Validator up_to(double most);

void add_filter(CLI::App& command, MeasureOptions& options);
void add_encoding(CLI::App& command, MeasureOptions& options);
/// --runner and --env.
void add_worker(CLI::App& command, MeasureOptions& options);
void add_disk_budget(CLI::App& command, MeasureOptions& options);
/// --build, its --headers, and --baseline.
void add_build(CLI::App& command, Request& request);
/// --repo and --cmake.
void add_source(CLI::App& command, SourceOptions& source);
void add_cmake(CLI::App& command, SourceOptions& source);
void add_cpus(CLI::App& command, SourceOptions& source);
/// How to score and run, for `eval` too.
void add_scoring(CLI::App& command, Request& request);
/// For `doctor`: a model, and how its user runs it.
void add_patient(CLI::App& command, Request& request);
/// How to score and run, and what to take from a suite.
void add_selection(CLI::App& command, Request& request);
void add_output(CLI::App& command, Request& request);

/// A script that makes bash or zsh complete the program's commands, options and their values.
std::string completion_script(const CLI::App& app, const std::string& shell);

}  // namespace quantgate
