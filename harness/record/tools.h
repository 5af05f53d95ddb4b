#pragma once

#include <array>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace quantgate {

/// llama.cpp's programs that make a file. The first two are compiled, and the others are Python.
enum class Tool { quantize, imatrix, gguf_py, converter };
using Tools = std::set<Tool>;

/// As the ids of their cases spell them.
inline constexpr std::array kToolNames = {"quantize", "imatrix", "gguf-py", "converter"};
inline const Tools kAllTools = {Tool::quantize, Tool::imatrix, Tool::gguf_py, Tool::converter};

inline bool is_compiled(Tool tool) {
    return tool == Tool::quantize || tool == Tool::imatrix;
}

/// What a case ran of llama.cpp's Python.
struct PythonTrace {
    std::map<std::string, std::vector<int>> lines;  ///< By the path in the repository.
    std::vector<std::string> words;  ///< The names of the tensors and keys that went in or out.
};

}  // namespace quantgate
