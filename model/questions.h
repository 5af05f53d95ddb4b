// Multiple-choice benchmarks, read and sampled as llama-perplexity does.

#pragma once

#include <string>
#include <vector>

namespace quantgate {

struct Choice {
    std::string text;  ///< The whole sentence, with this choice in it.
    std::string stem;  ///< Winogrande only: the sentence up to the end of the choice.
};

struct Question {
    std::vector<Choice> choices;
    size_t answer = 0;
};

/// `count` tasks from the six-line form or the original JSONL. `file` is for messages.
std::vector<Question> read_hellaswag(const std::string& text, const std::string& file,
                                     size_t count);

/// `count` tasks from CSV rows that end in the sentence, two options and the answer.
std::vector<Question> read_winogrande(const std::string& text, const std::string& file,
                                      size_t count);

}  // namespace quantgate
