#include "harness/binaries/cross.h"

#include "base/command.h"
#include "base/error.h"
#include "base/folders.h"
#include "base/system.h"
#include "base/text.h"
#include "harness/binaries/binary.h"

namespace quantgate {
namespace {

bool is_cross_tree(const fs::path& root) {
    std::error_code ignored;
    for (const auto& entry : fs::directory_iterator(root / "CMakeFiles", ignored)) {
        if (const fs::path file = entry.path() / "CMakeSystem.cmake";
            fs::exists(file, ignored) &&
            read_file(file).find("CMAKE_CROSSCOMPILING \"TRUE\"") != std::string::npos) {
            return true;
        }
    }
    return false;
}

}  // namespace

std::string triple_of(const std::string& processor) {
    return replace_all(processor, "ppc", "powerpc") + "-linux-gnu";
}

CrossTools cross_tools_of(const fs::path& root, const fs::path& library) {
    CrossTools tools{foreign_processor_of(library)};
    if (!is_cross_tree(root)) {
        return tools;
    }
    const TemporaryFolder answers(fs::temp_directory_path() / "quantgate-");
    const CommandResult result =
        run_program({"cmake", "-S", (resource_folder() / "cmake/cross-tools").string(), "-B",
                     answers.path().string(), "-G", "Unix Makefiles", "-DCMAKE_MAKE_PROGRAM=true",
                     "-DTREE=" + root.string()});
    if (result.status != 0) {
        throw Error("CMake cannot tell how {} was cross-compiled: {}", root.string(),
                    result.status == 127 ? "install the package cmake" : result.output);
    }
    tools.compiler = split(read_file(answers.path() / "compiler"), '\n');
    tools.emulator = split(read_file(answers.path() / "emulator"), '\n');
    return tools;
}

std::string half_floats_for(const std::string& qemu) {
    std::pair version{0, 0};
    std::sscanf(qemu.c_str(), "%*s version %4d.%4d", &version.first, &version.second);
    return version >= std::pair{8, 2}   ? "zfh=true,zvfh=true"
           : version >= std::pair{8, 1} ? "Zfh=true,zvfh=true"
           : version >= std::pair{8, 0} ? "Zfh=true,x-zvfh=true"
                                        : "Zfh=true";
}

std::vector<std::string> runner_for(const CrossTools& tools, bool for_windows,
                                    const std::string& given) {
    if (given.empty() && tools.emulator.empty() && for_windows && !kOnWindows) {
        return {"wine"};
    }
    if (given.empty() && tools.emulator.empty() && !tools.processor.empty()) {
        throw Error("the build is for {0}, and names no CMAKE_CROSSCOMPILING_EMULATOR. Install the "
                    "package qemu-user, and add --runner 'qemu-{0} -L /usr/{1}'",
                    tools.processor, triple_of(tools.processor));
    }
    if (!given.empty() || tools.emulator.empty() || !tools.emulator[0].ends_with("qemu-riscv64")) {
        return given.empty() ? tools.emulator : command_words(given);
    }
    const std::string version = run_program({tools.emulator[0], "--version"}).output;
    std::vector<std::string> words = tools.emulator;
    words.back() = replace_all(words.back(), "Zfh=true", half_floats_for(version));
    return words;
}

}  // namespace quantgate
