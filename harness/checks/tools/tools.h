#pragma once

// llama.cpp's own programs that make a file, run as their users run them.

#include "base/command.h"
#include "harness/checks/families.h"
#include "harness/checks/input_file.h"

namespace quantgate {

/// Adds one tool's cases to the plan.
struct ToolPlanner {
    const Planning& planning;
    Plan& plan;
    Tool tool;
    /// The program, or the folder of the Python. Its hash covers all that is the tool's alone.
    InputFile program;
    std::string absence;  ///< Why it cannot run, if it cannot.

    [[nodiscard]] CaseId id(const std::string& name) const;
    /// Null if the case is not selected.
    Case* add(const std::string& name, const std::string& type, const Job& job, double cost);
};

void plan_quantize(ToolPlanner& planner);
void plan_imatrix(ToolPlanner& planner);
void plan_gguf_py(ToolPlanner& planner);
void plan_converter(ToolPlanner& planner);

/// One of model/reference.
InputFile reference_file(const std::string& name);

/// With a worker's environment, and a limit of time.
CommandResult run_tool(const Target& target, const std::vector<std::string>& words,
                       unsigned seconds = 300);

/// Of a tool that did not succeed. A crash or a hang is a fault. A refusal may be of what that
/// version does not offer, and so fails only if the side before did not refuse.
Result failure_of(const CommandResult& result);

enum class TensorBytes { hashed, left_out };

/// A result with the file's keys and tensors as its contents.
Result describe_file(const Gguf& file, const Capabilities& build, TensorBytes bytes);

}  // namespace quantgate
