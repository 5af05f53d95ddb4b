#include "harness/checks/doctor/switches.h"

#include <algorithm>
#include <regex>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "harness/binaries/binary.h"

namespace quantgate {
namespace {

using Variables = std::vector<std::pair<std::string, std::string>>;

struct Switch {
    std::string words;
    bool applies = true;
    std::function<void(Setup&)> set;
};

/// For -ot: every tensor with the role of one that has the type of the node's weights.
std::string weights_like(const Trouble& trouble, const Gguf& file) {
    std::set<std::string> roles;
    for (const NodeTensor& operand :
         trouble.node ? trouble.node->call.node.operands : std::vector<NodeTensor>()) {
        for (const TensorInfo& tensor : file.tensors()) {
            if (operand.offset >= 0 && std::cmp_equal(tensor.type, operand.type) &&
                tensor.shape[1] > 1) {
                roles.insert(tensor.role().substr(0, tensor.role().find('.')));
            }
        }
    }
    const std::string pattern = fmt::to_string(fmt::join(roles, "|"));
    return std::regex_match(pattern.substr(0, 2000), std::regex(R"([\w|]+)")) ? pattern : "";
}

std::vector<Switch> flags_for(const Setup& setup, const std::string& weights) {
    const Settings& now = setup.settings;
    const bool on_gpu = !setup.target.on_cpu();
    const bool flash = now.flash_attention.value_or(true);
    const int cache = now.key_type == kF16 && now.value_type == kF16 ? kF32 : kF16;
    const bool has_modes = contains(read_file(setup.target.build.header("llama.h")), "load_mode");
    const auto batches_of = [&](int size) {
        return Switch{fmt::format("-ub {}", size), now.batch > size,
                      [=](Setup& s) { s.settings.batch = size; }};
    };
    return {{flash ? "-fa off" : "-fa on", true,
             [=](Setup& s) { s.settings.flash_attention = !flash; }},
            {fmt::format("-ctk {0} -ctv {0}", cache == kF16 ? "f16" : "f32"), true,
             [=](Setup& s) { s.settings.key_type = s.settings.value_type = cache; }},
            batches_of(8),
            batches_of(1),
            {"-t 1", !on_gpu && now.threads > 1,
             [](Setup& s) { s.settings.threads = s.target.threads = 1; }},
            {"--no-repack", !on_gpu, [](Setup& s) { s.settings.repack = false; }},
            {has_modes ? "-lm none" : "--no-mmap", true,
             [](Setup& s) { s.settings.reading = FileReading::buffered; }},
            {"--no-kv-offload", on_gpu,
             [](Setup& s) { s.settings.flags.emplace_back("no-kv-offload", ""); }},
            {fmt::format("-ot '{}=CPU' --no-op-offload", weights), on_gpu && !weights.empty(),
             [=](Setup& s) {
                 s.settings.flags.insert(
                     s.settings.flags.begin(),
                     {{"override-tensor", weights + "=CPU"}, {"no-op-offload", ""}});
             }},
            {"--device none", on_gpu, [](Setup& s) { s.settings.cpu_only = true; }}};
}

/// Those with which the device's backend switches a feature off, as its library names them.
Variables variables_for(const Target& target) {
    const std::string device = target.device.substr(0, target.device.find_first_of("0123456789"));
    const std::string backend = device == "rocm" ? "hip" : device == "mtl" ? "metal" : device;
    const std::regex off("GGML_[A-Z0-9_]*(DISABLE|_NO_PINNED)[A-Z0-9_]*");
    const std::regex on("GGML_SYCL_ENABLE_[A-Z0-9_]+|GGML_CPU_TILED_MM|GGML_CUDA_PDL");
    std::map<std::string, std::string> found;
    for (const fs::path& library : target.build.libraries) {
        if (!library_name(library).starts_with("ggml-" + backend)) {
            continue;
        }
        const MappedFile file(library);
        const std::string_view bytes = file.bytes();
        for (size_t at = bytes.find("GGML_"); at != std::string::npos;
             at = bytes.find("GGML_", at + 1)) {
            const std::string name(bytes.substr(at, 80).substr(0, bytes.substr(at, 80).find('\0')));
            if (std::regex_match(name, off) || std::regex_match(name, on)) {
                found[name] = std::regex_match(name, on) ? "0" : "1";
            }
        }
    }
    for (const auto& set :
         {target.variables,
          target.lavapipe ? target.lavapipe->variables() : std::map<std::string, std::string>()}) {
        std::erase_if(found, [&](const auto& entry) { return set.contains(entry.first); });
    }
    return {found.begin(), found.end()};
}

}  // namespace

Remedies try_switches(const Setup& setup, const Trouble& trouble, const Gguf& file,
                      const std::function<bool(const Setup&)>& cures) {
    Remedies remedies;
    for (const auto& [words, applies, set] : flags_for(setup, weights_like(trouble, file))) {
        if (applies) {
            fmt::print(stderr, "trying {}\n", words);
            Setup other = setup;
            set(other);
            (cures(other) ? remedies.help : remedies.no_help).push_back(words);
        }
    }
    const auto cure = [&](const Variables& some) {
        fmt::print(stderr, "trying {} of the backend's variables\n", some.size());
        Setup other = setup;
        other.target.variables.insert(some.begin(), some.end());
        return cures(other);
    };
    Variables needed = variables_for(setup.target);
    if (needed.empty()) {
        return remedies;
    }
    if (!cure(needed)) {
        remedies.no_help.push_back(
            fmt::format("the backend's {} variables that switch a feature off", needed.size()));
        return remedies;
    }
    // Ever shorter runs of them are dropped, as long as the rest cures.
    for (int64_t run = (std::ssize(needed) + 1) / 2; run > 0; run = run == 1 ? 0 : (run + 1) / 2) {
        for (int64_t start = 0; start < std::ssize(needed) && run < std::ssize(needed);) {
            Variables rest = needed;
            rest.erase(rest.begin() + start,
                       rest.begin() + std::min<int64_t>(start + run, std::ssize(rest)));
            if (cure(rest)) {
                needed = rest;
            } else {
                start += run;
            }
        }
    }
    remedies.help.insert(
        remedies.help.begin(),
        fmt::to_string(fmt::join(entries_of({needed.begin(), needed.end()}), " ")));
    return remedies;
}

}  // namespace quantgate
