// Other programs' results, as runs.

#pragma once

#include "harness/record/run.h"
#include "model/corpus.h"

namespace quantgate {

/// One set of figures, with as much of its protocol as the source states.
struct Imported {
    std::string name;
    std::string fallback_name;  ///< For where `name` is not unique.
    Result result;
    Fields protocol;
};

/// Whether the text is a log of llama-perplexity, mainline's or ik_llama.cpp's.
bool is_log(std::string_view text);

/// `file` is for messages, here and below.
Imported read_log(const std::string& text, const std::string& file);

/// A CSV table with a row for each preset.
std::vector<Imported> read_results_table(const std::string& text, const std::string& file);

/// `stated` adds to each protocol. Unless it is empty, `name` is that of the only
/// case, or "MODEL/NAME", or "MODEL/".
Run import_files(const std::vector<fs::path>& files, const TextOptions& options,
                 const Fields& stated, const std::string& name);

}  // namespace quantgate
