#include "harness/binaries/compile.h"

#include <algorithm>
#include <regex>
#include <set>

#include <fmt/ranges.h>

#include "base/command.h"
#include "base/error.h"
#include "base/folders.h"
#include "base/machine.h"
#include "base/sha256.h"
#include "base/system.h"
#include "base/text.h"
#include "quant/operations/operation.h"

namespace quantgate {
namespace {

/// The worker's files, but for main.cpp and its system's. They are compiled as one, which reads the
/// headers only once.
constexpr const char* kCore = "devices entries fence poison software_driver sorting transfer";
constexpr const char* kOfGgml = "blocks graphs expressions nodes";
constexpr const char* kOfLlama = "quantize tensors models batches memory images";

std::string included(const std::string& name) {
    return fmt::format("#include \"harness/worker/program/{}.cpp\"\n", name);
}

/// A macro that lists the presets in llama.h's `enum llama_ftype`.
std::string presets_macro(const Build& build) {
    const std::regex enumerator(R"(^(LLAMA_FTYPE_(?:MOSTLY|ALL)_(\w+))\s*(=|,|/|$))");
    std::string macro = "#define QUANTGATE_PRESETS";
    for (const std::string& line : split(read_file(build.header("llama.h")), '\n')) {
        if (std::smatch match; std::regex_search(line, match, enumerator)) {
            macro += fmt::format(" QUANTGATE_PRESET({}, {})", match.str(2), match.str(1));
        }
    }
    return macro + "\n";
}

std::string operations_macro(const Build& build) {
    const std::string header = read_file(build.header("ggml.h"));
    std::string macro = "#define QUANTGATE_OPERATIONS";
    for (const Operation& operation : kernel_operations()) {
        if (header.find(operation.needs) != std::string::npos) {
            macro += fmt::format(" QUANTGATE_OPERATION({}, {})", operation.name,
                                 one_line(operation.graph));
        }
    }
    return macro + "\n";
}

/// A macro that lists the functions of ggml.h that make a tensor in a context.
std::string functions_macro(const Build& build) {
    const std::regex declaration(
        R"(^GGML_API struct ggml_tensor ?\* ?(ggml_\w+) ?\(($|struct ggml_context))");
    std::string macro = "#define QUANTGATE_FUNCTIONS";
    for (const std::string& line : split(read_file(build.header("ggml.h")), '\n')) {
        if (std::smatch match; std::regex_search(line, match, declaration)) {
            macro += fmt::format(" QUANTGATE_FUNCTION({})", match.str(1));
        }
    }
    return macro + "\n";
}

std::vector<std::string> compiler_for(const Build& build) {
    const CrossTools& cross = build.cross;
    const bool for_wine = build.is_for_windows() && !kOnWindows;
    if (cross.compiler.empty() && std::getenv("CXX") == nullptr && for_wine) {
        return {kMinGw + std::string("g++-posix")};
    }
    if (cross.compiler.empty() && std::getenv("CXX") == nullptr && !cross.processor.empty()) {
        throw Error("{} is for {}. Give its CMake build tree instead, or set CXX to its compiler",
                    build.root.string(), cross.processor);
    }
    return cross.compiler.empty() ? compiler() : cross.compiler;
}

/// Returns its complaints, or nothing if it succeeds.
std::string run_compiler(const Build& build, const WorkerRecipe& recipe,
                         const std::vector<std::string>& words) {
    std::vector<std::string> command = recipe.compiler;
    command.insert(command.end(), words.begin(), words.end());
    command.insert(command.end(), recipe.flags.begin(), recipe.flags.end());
    const CommandResult result = run_program(command);
    if (result.status == 127) {
        throw Error("the compiler '{}' was not found; {}", command[0],
                    build.cross.compiler.empty() ? "install it, or set CXX"
                                                 : "the worker needs the one that made the build");
    }
    if (result.status != 0 && tells_of_no_memory(result.output)) {
        throw Error("the machine has run out of memory while compiling the worker; free some");
    }
    if (result.status != 0 && contains(result.output, "No space left")) {
        throw Error("the disk is full, so the worker cannot be compiled");
    }
    require_unchanged(build.stamps);
    return result.status == 0 ? "" : result.output + "\n";
}

void require_no(const std::string& complaints, const Build& build) {
    if (!complaints.empty()) {
        throw Error("the worker does not compile against {} ({}):\n{:.3000}", build.root.string(),
                    build.is_static() && contains(complaints, "undefined reference")
                        ? "name the libraries that this static build needs in QUANTGATE_LDFLAGS"
                        : "llama.cpp from February 2025 on is supported",
                    complaints);
    }
}

/// The first error, without its place, as it may stand in a string of C.
std::string first_error(const std::string& complaints) {
    const size_t at = std::min(complaints.find("error: "), complaints.size());
    std::string error =
        complaints.substr(at, std::min<size_t>(complaints.find('\n', at) - at, 150));
    std::erase_if(error, [](char c) { return c == '"' || c == '\\'; });
    return one_line(error);
}

/// With each part that compiles.
void compile_object(const Build& build, const WorkerRecipe& recipe, const fs::path& object) {
    const std::string file = object.string() + ".cpp";
    const auto compile = [&](const std::string& more, bool only_checks) {
        write_file(file, recipe.source + more);
        return run_compiler(build, recipe,
                            {only_checks ? "-fsyntax-only" : "-c", file, "-o", object.string()});
    };
    std::string parts;
    std::ranges::for_each(recipe.parts, [&](const std::string& part) { parts += included(part); });
    if (compile(parts + included("main"), false).empty()) {
        return;
    }
    require_no(compile("", true), build);
    std::vector<std::string> left_out;
    parts.clear();
    for (const std::string& part : recipe.parts) {
        const std::string complaints = compile(included(part), true);
        parts += complaints.empty() ? included(part) : "";
        left_out.insert(left_out.end(), complaints.empty() ? 0 : 1,
                        fmt::format("{}.cpp ({})", part, first_error(complaints)));
    }
    require_no(compile(fmt::format("{}#define QUANTGATE_LEFT_OUT \"quantgate's worker lacks what "
                                   "does not compile against this build: {}\"\n{}",
                                   parts, first_few(left_out, 3), included("main")),
                       false),
               build);
}

}  // namespace

std::vector<std::string> compiler() {
    const char* chosen = std::getenv("CXX");
    return split(chosen != nullptr && !trim(chosen).empty() ? chosen : "c++", ' ');
}

WorkerRecipe worker_recipe(const Build& build) {
    const fs::path root = resource_folder();
    WorkerRecipe recipe{.source = presets_macro(build) + operations_macro(build),
                        .compiler = compiler_for(build),
                        .flags = {"-std=c++20", "-O1", "-w", "-pthread", "-I" + root.string()},
                        .libraries = build.is_static() ? build.sha256 : ""};
    recipe.source += build.is_ik_llama ? "#define QUANTGATE_IK_LLAMA\n" : functions_macro(build);
    if (!build.has_llama()) {
        recipe.source += "#define QUANTGATE_WITHOUT_LLAMA\n";
    }
    const std::string header = read_file(build.header("llama.h"));
    for (const auto& [macro, declaration] :
         {std::pair{"MAKES_MODELS", "llama_model_init_from_user"},
          {"HAS_DECODE", "int32_t llama_decode("},
          {"HAS_PROCESS", "int32_t llama_process("}}) {
        if (build.has_llama() && contains(header, declaration)) {
            recipe.source += fmt::format("#define QUANTGATE_{}\n", macro);
        }
    }
    std::vector<fs::path> inputs = build.headers();
    if (const fs::path mtmd = build.multimodal().second; !mtmd.empty()) {
        recipe.source += fmt::format("#define QUANTGATE_MTMD_HEADER \"{}\"\n",
                                     inputs.emplace_back(mtmd).string());
    }
    const fs::directory_iterator own(root / "harness/worker/program");
    std::ranges::copy(std::set<fs::path>(begin(own), end(own)), std::back_inserter(inputs));
    const char* system = build.is_for_windows() ? "platform_windows"
                         : build.is_for_macos() ? "platform_posix platform_macos"
                                                : "platform_posix platform_linux";
    for (const std::string& name : split(fmt::format("{} {}", system, kCore), ' ')) {
        recipe.source += included(name);
    }
    recipe.parts = split(fmt::format("{} {}", kOfGgml, build.has_llama() ? kOfLlama : ""), ' ');
    for (const char* name : {"base/wire.h", "harness/worker/channel.h", "harness/worker/protocol.h",
                             "model/llama_api.h", "quant/ggml_api.h"}) {
        inputs.push_back(root / name);
    }
    Sha256 hash;
    for (const fs::path& input : inputs) {
        hash.add(sha256_of_file(input));
    }
    recipe.sources_sha256 = hash.add(recipe.source + std::to_string(recipe.parts.size())).finish();

    std::vector<std::string>& flags = recipe.flags;
    std::ranges::copy(build.ggml_flags(), std::back_inserter(flags));
    std::ranges::copy(build.link_flags("llama"), std::back_inserter(flags));
    if (build.is_static()) {
        flags.insert(flags.end(), {"-DQUANTGATE_STATIC", "-Wl,--wrap=ggml_quantize_chunk"});
    }
    flags.emplace_back(build.is_for_windows() ? "-D_FILE_OFFSET_BITS=64" : "-ldl");
    for (const fs::path& library : build.libraries) {
        if (library_name(library) == "ggml-vulkan" && !build.is_for_windows() &&
            !build.is_for_macos()) {
            flags.emplace_back("-Wl,--export-dynamic-symbol=vkGetInstanceProcAddr");
        }
        // One step gives the SONAME. The file behind that has the build number in its name.
        recipe.libraries +=
            (fs::is_symlink(library) ? fs::read_symlink(library) : library).string();
    }
    return recipe;
}

std::vector<fs::path> library_folders_for(const Build& build, const WorkerRecipe& recipe) {
    if (!build.is_for_windows()) {
        return {};
    }
    std::vector<fs::path> folders;
    for (const char* name : {"libwinpthread-1.dll", "libstdc++-6.dll"}) {
        std::vector<std::string> question = recipe.compiler;
        question.push_back(fmt::format("-print-file-name={}", name));
        if (const fs::path file = trim(run_program(question, Errors::apart).output);
            file.has_parent_path()) {
            folders.push_back(file.parent_path().lexically_normal());
        }
    }
    folders.push_back(build.library("ggml").parent_path());
    return folders;
}

void compile_worker(const Build& build, const WorkerRecipe& recipe, const fs::path& program,
                    const Keeper& keep) {
    // Only the link depends on where the build lies, and both sides of a comparison need one.
    const std::string object = program.string() + ".o";
    const std::string key = sha256(fmt::format("worker object {} {} {}", recipe.sources_sha256,
                                               fmt::join(recipe.compiler, " "), build.is_static()));
    write_file(object, keep(key, [&] {
                   fmt::print(stderr, "compiling the worker for {}\n", build.root.string());
                   compile_object(build, recipe, object);
                   return read_file(object);
               }));
    require_no(run_compiler(build, recipe, {object, "-o", program.string()}), build);
}

}  // namespace quantgate
