#pragma once

#include <string>

namespace quantgate {

struct JsonCorpus {
    enum class Holds { no_json, texts, conversations };
    Holds holds = Holds::no_json;
    /// The texts, joined. Or a conversation on each line, and in JSONL on its own.
    std::string text;
    size_t records = 0;
};

/// Reads JSONL, an array, or an object with one array. Throws if it is JSON that is damaged, or of
/// which the records hold neither. `file` is for messages.
JsonCorpus read_json_corpus(std::string_view text, const std::string& file);

}  // namespace quantgate
