#include "harness/workflow/other_cpus.h"

#include <algorithm>

#include "base/text.h"
#include "harness/source/cpu_lines.h"

namespace quantgate {
namespace {

bool names(const std::vector<std::string>& asked, const std::string& word) {
    return std::ranges::count(asked, word) > 0;
}

bool on_cpu(const MeasureOptions& options) {
    return (options.worker.device.empty() || options.worker.device == "cpu") &&
           options.worker.runner.empty() && options.decode.device_layers.value_or(0) == 0;
}

ChangeText not_compiled(const ChangeText& text, const SourceChange& change) {
    return narrowed(text, [&](const EditedFile& file) {
        Lines all;
        for (const auto& [why, lines] : lines_in(change, file).not_compiled) {
            if (why.condition != kWithAssertions) {  // which no other CPU's build has either
                all.insert(all.end(), lines.begin(), lines.end());
            }
        }
        std::ranges::sort(all);
        return all;
    });
}

/// Nothing unless each line serves one type alone, and this machine has cases of that type.
std::vector<std::string> sole_types(const ChangeText& text, const Evidence& evidence) {
    std::set<std::string> types;
    for (const EditedFile& file : text.files) {
        for (const int line : file.lines) {
            types.insert(sole_type_of(file.outline, line));
        }
    }
    const auto has_cases = [&](const std::string& type) {
        return std::ranges::any_of(evidence.cases,
                                   [&](const JudgedCase& c) { return c.result.type == type; });
    };
    return std::ranges::all_of(types, has_cases) ? std::vector(types.begin(), types.end())
                                                 : std::vector<std::string>();
}

/// The parts of the suite for another CPU. Those that need libllama take minutes to build and far
/// longer to emulate, so they run there only if nothing else is selected, or no sweep may reach the
/// lines and the CPU needs no emulator.
std::set<Family> families_for(const std::set<Family>& selected, bool picked, const Cpu& cpu,
                              const ChangeText& text) {
    if (picked && selected.contains(Family::kernels)) {
        const bool swept = std::ranges::all_of(
            text.files, [](const EditedFile& file) { return contains(file.path, "/arch/"); });
        std::set<Family> near = selected;
        std::erase_if(near, [&](Family family) {
            return family != Family::kernels &&
                   (swept || (family != Family::operations &&
                              (family != Family::graphs || !cpu.tools.compiler.empty())));
        });
        return near;
    }
    std::set<Family> of_ggml = selected;
    std::erase_if(of_ggml, needs_llama);
    return of_ggml.empty() ? selected : of_ggml;
}

class OtherCpus {
  public:
    OtherCpus(const std::vector<std::string>& asked, const Branch& branch, SourceChange& change,
              Evidence& evidence)
        : asked_(asked),
          branch_(branch),
          change_(change),
          evidence_(evidence),
          elsewhere_(not_compiled(branch.text, change)),
          families_(branch.out_of_reach) {
        for (const JudgedCase& judged : evidence.cases) {
            families_.insert(judged.result.id.family());
        }
        families_.erase(Family::speed);
        families_.erase(Family::tools);
    }

    void consider(const Cpu& cpu) {
        const ChangeText own =
            narrowed(elsewhere_, [&](const EditedFile& file) { return lines_for(cpu, file); });
        if (names(asked_, cpu.name)) {
            compare(cpu, own, false);
            return;
        }
        // One build serves every length of vector, and may be wrong at any one of them.
        const bool wanted = !not_yet_run(own, change_).files.empty() ||
                            (last_picked_ == cpu.cmake_arguments && !own.files.empty());
        if (!wanted || evidence_.has_failure()) {
            return;
        }
        const std::string obstacle =
            !names(asked_, "auto") || !on_cpu(branch_.options)
                ? fmt::format("Run: quantgate compare{} --cpu {}", branch_.flags, cpu.name)
                : cpu.obstacle();
        if (obstacle.empty()) {
            compare(cpu, own, true);
            last_picked_ = cpu.cmake_arguments;
        } else {
            obstacles_.emplace_back(own, obstacle);
        }
    }

    [[nodiscard]] std::string obstacle() const {
        const auto found = std::ranges::find_if(obstacles_, [&](const auto& entry) {
            return !not_yet_run(entry.first, change_).files.empty();
        });
        return found == obstacles_.end() ? "" : found->second;
    }

  private:
    /// `picked` is false for a CPU that the user named.
    void compare(const Cpu& cpu, const ChangeText& own, bool picked) {
        fmt::print(stderr, "testing for {}\n", cpu.name);
        MeasureOptions options = branch_.options;
        options.families = families_for(families_, picked, cpu, own);
        std::vector<std::string>& types = options.selection.types;
        const std::vector<std::string> sole =
            picked && types.empty() && options.families.contains(Family::kernels)
                ? sole_types(own, evidence_)
                : std::vector<std::string>();
        types = sole.empty() ? types : sole;

        SourceBuilds builds(branch_.builds, cpu,
                            std::ranges::any_of(options.families, needs_llama));
        std::set<std::string> ran;
        for (const Family family : options.families) {
            ran.insert(name_of(family));
        }
        compare_elsewhere(
            {cpu.name, " --cpu " + cpu.name, builds, builds.build(branch_.before, "before"),
             builds.build(branch_.after, "after"), options, own,
             options.families == families_ && sole.empty()
                 ? ""
                 : fmt::format("{}{}{}", fmt::join(ran, " and "), sole.empty() ? "" : " of ",
                               fmt::join(sole, ", "))},
            branch_, change_, evidence_);
    }

    const std::vector<std::string>& asked_;
    const Branch& branch_;
    SourceChange& change_;
    Evidence& evidence_;
    ChangeText elsewhere_;       ///< The lines that this machine's build does not compile.
    std::set<Family> families_;  ///< Of the cases that are selected on this machine.
    std::vector<std::string> last_picked_;
    std::vector<std::pair<ChangeText, std::string>> obstacles_;
};

}  // namespace

void require_cpus(const std::vector<std::string>& asked, const MeasureOptions& options) {
    for (const Cpu& cpu : known_cpus()) {
        if (!names(asked, cpu.name)) {
            continue;
        }
        if (!on_cpu(options)) {
            throw Error("--cpu {} does not go with --device, -ngl or --runner", cpu.name);
        }
        if (const std::string obstacle = cpu.obstacle(); !obstacle.empty()) {
            throw Error("--cpu {}", obstacle);
        }
    }
}

std::string compare_other_cpus(const std::vector<std::string>& asked, const Branch& branch,
                               SourceChange& change, Evidence& evidence) {
    OtherCpus others(asked, branch, change, evidence);
    for (const Cpu& cpu : known_cpus()) {
        others.consider(cpu);
    }
    return others.obstacle();
}

}  // namespace quantgate
