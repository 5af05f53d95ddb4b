#include "harness/source/cpu_lines.h"

#include <algorithm>
#include <regex>

#include <fmt/format.h>

#include "base/command.h"
#include "base/text.h"
#include "harness/binaries/compile.h"
#include "harness/source/backends.h"

namespace quantgate {
namespace {

/// What the preprocessor needs to keep the line, as one expression.
std::string condition_for(const Outline& outline, int line) {
    std::string all = "1";
    for (int at = outline.region(line); at > 0; at = outline.regions()[at].parent) {
        const Region& region = outline.regions()[at];
        all += region.condition.empty() ? "" : " && (" + region.condition + ")";
        for (const std::string& earlier : region.earlier) {
            all += " && !(" + earlier + ")";
        }
    }
    return all;
}

bool depends_on_the_cpu(const std::string& condition) {
    return std::ranges::any_of(identifiers(condition), [](const std::string& name) {
        return std::ranges::any_of(
            known_cpus(), [&](const Cpu& cpu) { return std::ranges::count(cpu.macros, name) > 0; });
    });
}

}  // namespace

Lines lines_for(const Cpu& cpu, const EditedFile& file) {
    const bool in_its_folder = file.path.find("arch/" + cpu.folder + "/") != std::string::npos;
    if (optional_backend_of(file.path) != nullptr && !in_its_folder) {
        return {};
    }
    std::string text;
    for (const int line : file.lines) {
        if (const std::string condition = condition_for(file.outline, line);
            in_its_folder || depends_on_the_cpu(condition)) {
            text += fmt::format("#if {}\n{}\n#endif\n", condition, line);
        }
    }
    if (text.empty()) {
        return {};
    }
    const TemporaryFolder folder(fs::temp_directory_path() / "quantgate-");
    write_file(folder.path() / "lines.c", text);
    std::vector<std::string> command = compiler();
    command.insert(command.end(),
                   {"-E", "-P", "-undef", "-xc", (folder.path() / "lines.c").string(), "-D__GNUC__",
                    "-DGGML_SIMD", "-DGGML_USE_LLAMAFILE"});
    for (const std::string& macro : cpu.macros) {
        command.push_back("-D" + macro);
    }
    // A condition that it cannot read counts as false, and it goes on.
    Lines kept;
    for (const std::string& number : split(run_program(command, Errors::apart).output, '\n')) {
        kept.push_back(std::atoi(number.c_str()));
    }
    return kept;
}

std::string sole_type_of(const Outline& outline, int line) {
    static const std::regex kernel(R"(^ggml_(?:vec_dot|gemv|gemm)_(\w+?)_(?:\d+x\d+_)?q8_[01K])");
    const Definition* owner = outline.definition(line);
    std::smatch match;
    return owner != nullptr && std::regex_search(owner->name, match, kernel) ? match.str(1) : "";
}

}  // namespace quantgate
