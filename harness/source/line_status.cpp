#include "harness/source/line_status.h"

#include <algorithm>

#include <fmt/ranges.h>

#include "base/text.h"
#include "harness/source/backends.h"

namespace quantgate {
namespace {

/// An emptied branch leaves no line. The build has its effect if it keeps no branch beside it.
bool is_kept(const Outline& outline, const Region& region, const FileTrace& trace) {
    const auto keeps = [&](int first, int last) {
        const auto next = trace.kept.lower_bound(first);
        return next != trace.kept.end() && *next <= last;
    };
    if (region.parent < 0 || keeps(region.first, region.last)) {
        return true;
    }
    for (int line = region.first + 1; line <= region.last; ++line) {
        if (!outline.code(line).empty() && outline.directive(line) != "endif") {
            return false;
        }
    }
    const std::vector<Region>& all = outline.regions();
    return is_kept(outline, all[region.parent], trace) &&
           std::ranges::none_of(all, [&](const Region& other) {
               return other.chain == region.chain && keeps(other.first, other.last);
           });
}

/// What the preprocessor would need to keep the line. Empty if it does.
std::string conditions_of(const Outline& outline, const FileTrace& trace, int line) {
    std::vector<std::string> needs;
    const std::vector<Region>& regions = outline.regions();
    for (int at = outline.region(line); !is_kept(outline, regions[at], trace);
         at = regions[at].parent) {
        const Region& own = regions[at];
        const auto rival = std::ranges::find_if(regions, [&](const Region& other) {
            return other.chain == own.chain && other.first < own.first &&
                   is_kept(outline, other, trace);
        });
        const std::string& condition = own.condition;
        if (rival != regions.end()) {
            needs.push_back(fmt::format("{} without {}", condition.empty() ? "a build" : condition,
                                        condition.empty()
                                            ? fmt::to_string(fmt::join(own.earlier, " or "))
                                            : rival->condition));
        } else if (!condition.empty()) {
            needs.push_back(condition);
        }
    }
    return fmt::to_string(fmt::join(needs.rbegin(), needs.rend(), " and "));
}

std::string needed_for(const EditedFile& file, const FileTrace& trace, int line) {
    const OptionalBackend* backend = optional_backend_of(file, line);
    std::string conditions = conditions_of(file.outline, trace, line);
    if ((trace.compiled && backend == optional_backend_of(file.path)) ||
        (backend != nullptr && backend->is_a_cpu() && !conditions.empty())) {
        return conditions;
    }
    return backend != nullptr ? backend->name : "a build that compiles this file";
}

/// gcov counts one line of a statement, and none of a plain declaration. Such a line goes by the
/// rest of its statement, or else by the next statement in its block, or else by the one before.
bool ran(const Outline& outline, const FileTrace& trace, const Definition& function, int line) {
    const auto ends_statement = [&](int at) {
        const std::string& code = outline.code(at);
        return !outline.directive(at).empty() ||
               (!code.empty() && std::string_view(";{}").find(code.back()) != std::string::npos);
    };
    int first = line;
    while (first > function.first && !trace.counted.contains(first) && !ends_statement(first - 1)) {
        --first;
    }
    for (const int step : {1, -1}) {
        for (int at = first; at >= function.first && at <= function.last &&
                             outline.depth(at) >= outline.depth(first);
             at += step) {
            // A line that starts with the block's closing brace is counted for what follows it.
            if (at > line && outline.depth(at) == outline.depth(first) &&
                outline.code(at).starts_with('}')) {
                break;
            }
            if (const auto count = trace.counted.find(at); count != trace.counted.end()) {
                return count->second;
            }
        }
    }
    return false;
}

/// The type, preset or architecture that the line is for alone; empty if there is none.
std::string subject_of(const Outline& outline, const Definition& owner, int line) {
    if (owner.function ? !outline.code(line).starts_with("case ") : outline.depth(line) == 0) {
        return "";
    }
    int first = line;
    while (!owner.function && outline.depth(first) > 1) {
        --first;
    }
    for (int at = first; at <= line; ++at) {
        for (const std::string& name : identifiers(outline.code(at))) {
            for (const std::string_view prefix :
                 {"GGML_TYPE_", "LLAMA_FTYPE_MOSTLY_", "LLM_ARCH_"}) {
                if (name.starts_with(prefix)) {
                    return lower(name.substr(prefix.size()));
                }
            }
        }
    }
    return "";
}

/// A backend's line needs a case that computes.
bool had_a_case(const std::string& path, const std::string& subject, const Exercised& exercised) {
    const bool of_a_backend = path.starts_with("ggml/src/") && std::ranges::count(path, '/') > 2;
    return subject.empty() ||
           (of_a_backend ? exercised.computed : exercised.subjects).contains(subject);
}

/// Whether the line declares what has no code of its own, even within a function.
bool only_names(const Outline& outline, const Definition& owner, int line) {
    const std::vector<std::string> words = identifiers(outline.code(line));
    return owner.enumeration ||
           (!words.empty() &&
            (words[0] == "enum" || words[0] == "typedef" || words[0] == "using") &&
            !contains(outline.code(line), "(") &&
            (words[0] != "enum" || contains(outline.code(line), "{")));
}

/// The names that such a line gives: those before an '=', a ',', a '}' or a ';', and the last.
std::vector<std::string> names_given(const std::string& code) {
    std::vector<std::string> names;
    for (const std::string& piece :
         split(replace_all(replace_all(code, "}", ","), ";", ","), ',')) {
        const std::vector<std::string> words = identifiers(piece.substr(0, piece.find('=')));
        if (!words.empty() && words.back() != "enum") {
            names.push_back(words.back());
        }
    }
    return names;
}

bool is_executed(const EditedFile& file, const FileTrace& trace, const Exercised& exercised,
                 int line) {
    const Outline& outline = file.outline;
    const Definition* owner = outline.definition(line);
    if (owner == nullptr) {  // an include holds for the whole file
        return outline.directive(line) == "include" &&
               std::ranges::any_of(trace.counted, [](const auto& count) { return count.second; });
    }
    const auto in_use = [&](const std::string& name) { return exercised.names.contains(name); };
    return had_a_case(file.path, subject_of(outline, *owner, line), exercised) &&
           (only_names(outline, *owner, line)
                ? std::ranges::any_of(names_given(outline.code(line)), in_use)
            : owner->function ? ran(outline, trace, *owner, line)
                              : in_use(owner->name));
}

}  // namespace

std::set<std::string> names_in_use(
    const Traces& traces, const Exercised& exercised,
    const std::function<const Outline&(const std::string&)>& outline) {
    std::multimap<std::string, std::string> mentions;
    std::vector<std::string> pending;
    for (const auto& [path, trace] : traces) {
        const Outline& text = outline(path);
        for (int line = 1; line <= text.size(); ++line) {
            const Definition* owner = text.definition(line);
            if (owner == nullptr || only_names(text, *owner, line) ||
                !had_a_case(path, subject_of(text, *owner, line), exercised) ||
                (trace.compiled && !is_kept(text, text.regions()[text.region(line)], trace))) {
                continue;
            }
            const bool executed = owner->function && ran(text, trace, *owner, line);
            for (const std::string& name : identifiers(text.code(line))) {
                if (executed) {
                    pending.push_back(name);
                } else if (!owner->function) {
                    mentions.emplace(owner->name, name);
                }
            }
        }
    }
    std::set<std::string> used;
    while (!pending.empty()) {
        const std::string name = pending.back();
        pending.pop_back();
        if (const auto [first, last] = mentions.equal_range(name); used.insert(name).second) {
            std::for_each(first, last, [&](const auto& entry) { pending.push_back(entry.second); });
        }
    }
    return used;
}

ChangedFile sort_lines(const EditedFile& file, const FileTrace& trace, const Exercised& exercised) {
    ChangedFile sorted{file.path};
    for (const int line : file.lines) {
        const OptionalBackend* backend = optional_backend_of(file, line);
        const bool on_its_device = backend != nullptr && backend->runs_on(exercised.device);
        if (!trace.traceable &&
            (on_its_device || (trace.compiled && backend == optional_backend_of(file.path)))) {
            (on_its_device ? sorted.not_traced : sorted.not_executed).push_back(line);
        } else if (const std::string why = needed_for(file, trace, line); !why.empty()) {
            sorted.not_compiled[{why}].push_back(line);
        } else if (const auto gone = file.deleted_branches.find(line);
                   gone != file.deleted_branches.end()) {
            sorted.not_compiled[{gone->second, true}].push_back(line);
        } else if (trace.without_assertions && file.assertions.contains(line)) {
            sorted.not_compiled[{kWithAssertions}].push_back(line);
        } else {
            (is_executed(file, trace, exercised, line) ? sorted.executed : sorted.not_executed)
                .push_back(line);
        }
    }
    return sorted;
}

}  // namespace quantgate
