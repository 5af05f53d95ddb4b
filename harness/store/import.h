// Other programs' results, as runs.

#pragma once

#include "harness/record/run.h"
#include "harness/store/headings.h"
#include "model/corpus.h"

namespace quantgate {

/// One set of figures, with as much of its protocol as the source states.
struct Imported {
    std::string name;
    std::string fallback_name;  ///< For where `name` is not unique.
    Result result;
    Fields protocol;
    std::string benchmark;
};

/// Whether the text is a log of llama-perplexity, mainline's or ik_llama.cpp's.
bool is_log(std::string_view text);

/// The benchmark that a log, or a line of it, is of; nothing for perplexity and KLD.
std::string benchmark_of(std::string_view text);

/// Each of its runs. `file` is for messages, here and below.
std::vector<Imported> read_log(std::string_view bytes, const std::string& file);
Imported read_one_run(std::span<const std::string> lines, const std::string& file);

/// CSV or Markdown tables with a row for each preset. What is not read is named in `warnings`.
std::vector<Imported> read_results_tables(const std::string& text, const std::string& file,
                                          const NamedColumns& named,
                                          std::vector<std::string>& warnings);

/// `stated` adds to each protocol. Unless it is empty, `name` is that of the only
/// case, or "MODEL/NAME", or "MODEL/".
Run import_files(const std::vector<fs::path>& files, const TextOptions& options,
                 const Fields& stated, const std::string& name, const NamedColumns& named = {});

}  // namespace quantgate
