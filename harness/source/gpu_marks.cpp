#include "harness/source/gpu_marks.h"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"

namespace quantgate {
namespace {

/// glslc crashes on a constant address.
constexpr const char* kShaderMark = R"(#ifndef QUANTGATE_MARK
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_buffer_reference_uvec2 : require
layout(buffer_reference, buffer_reference_align = 4) buffer QuantgateMark { uint ran; };
#define QUANTGATE_MARK(offset) { uvec2 mark_ = uvec2(offset, 0x20); QuantgateMark(mark_).ran = 1; }
#endif
)";

constexpr const char* kCudaMark = R"(#ifndef QUANTGATE_MARK
#include <stdio.h>
#pragma nv_diag_suppress 3060
static __device__ int quantgate_seen[BYTES];
template <int offset> static __host__ __device__ __noinline__ void quantgate_mark() {
#ifdef __CUDA_ARCH__
    const bool first = quantgate_seen[offset] == 0 && atomicExch(&quantgate_seen[offset], 1) == 0;
#else
    static bool seen;
    const bool first = !seen;
    seen = true;
#endif
    if (first) printf("mark %d ran\n", offset);
}
#define QUANTGATE_MARK(offset) if (!__builtin_is_constant_evaluated()) { quantgate_mark<offset>(); }
#endif
)";

constexpr const char* kMappingFile = "ggml/src/ggml-backend-reg.cpp";
constexpr const char* kMapping = R"(
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
void* quantgate_marks = mmap((void*)0x2000000000, {0}, PROT_WRITE, MAP_SHARED | MAP_FIXED_NOREPLACE,
                             open({1:?}, O_RDWR), 0);
int quantgate_prints = setvbuf(stdout = fopen({1:?}, "a"), NULL, _IONBF, 0);
)";

std::string first_word(const std::string& code) {
    const std::vector<std::string> words = identifiers(code);
    return words.empty() || !code.starts_with(words.front()) ? "" : words.front();
}

bool is_label(const std::string& code) {
    return (first_word(code) == "case" || first_word(code) == "default") && contains(code, ":");
}

bool opens_block(const std::string& code) {
    return code.ends_with('{') && !replace_all(code, " ", "").ends_with("={");
}

/// The nearest line of code in that direction, or else the first or last line of the file.
int neighbour(const Outline& outline, int line, int step) {
    for (line += step; line > 1 && line < outline.size(); line += step) {
        if (!outline.code(line).empty() && outline.directive(line).empty()) {
            break;
        }
    }
    return std::clamp(line, 1, outline.size());
}

bool is_within_parentheses(const Outline& outline, int first, int line) {
    std::ptrdiff_t open = 0;
    for (; first < line; ++first) {
        open += std::ranges::count(outline.code(first), '(') -
                std::ranges::count(outline.code(first), ')');
    }
    return open > 0;
}

/// The changed lines of functions, and those that name a changed macro, table or type.
std::set<int> lines_to_mark(const EditedFile& file) {
    std::set<int> lines(file.lines.begin(), file.lines.end());
    std::set<std::string> names;
    for (const int line : file.lines) {
        if (const Definition* owner = file.outline.definition(line);
            owner != nullptr && !owner->function) {
            names.insert(owner->name);
        }
    }
    for (int line = 1; line <= file.outline.size(); ++line) {
        if (std::ranges::any_of(identifiers(file.outline.code(line)),
                                [&](const std::string& name) { return names.contains(name); })) {
            lines.insert(line);
        }
    }
    return lines;
}

}  // namespace

bool is_shader(const std::string& path) {
    return path.ends_with(".comp") || path.ends_with(".glsl");
}

bool is_cuda(const std::string& path) {
    return path.ends_with(".cu") || path.ends_with(".cuh");
}

int place_of_mark(const Outline& outline, int line) {
    const Definition* owner = outline.definition(line);
    if (owner == nullptr || !owner->function) {
        return 0;
    }
    const std::string& code = outline.code(line);
    if (is_label(code)) {
        return line;
    }
    // A condition or a function's head counts if what it leads to runs.
    if (!outline.directive(line).empty() || outline.depth(line) == 0 ||
        (opens_block(code) && (code.starts_with('}') || first_word(code) == "else"))) {
        const int next = neighbour(outline, line, 1);
        return next > line && next <= outline.regions()[outline.region(line)].last
                   ? place_of_mark(outline, next)
                   : 0;
    }
    const int above = neighbour(outline, line, -1);
    const std::string& before = outline.code(above);
    if (!is_within_parentheses(outline, owner->first, line)) {
        if (opens_block(before) || before.ends_with(';') || before.ends_with('}') ||
            (is_label(before) && before.ends_with(':'))) {
            return code.starts_with('}') || first_word(code) == "else" ? 0 : line;
        }
        // Without braces, a mark would take the statement's place under its condition.
        if (before.ends_with(')') || before.ends_with("else")) {
            return 0;
        }
    }
    return outline.region(above) == outline.region(line) && outline.depth(above) > 0 &&
                   !outline.code(above).starts_with('}')
               ? place_of_mark(outline, above)
               : 0;
}

GpuMarks::GpuMarks(const std::vector<EditedFile>& files, fs::path file) : file_(std::move(file)) {
    for (const EditedFile& edited : files) {
        Marked& marked = files_[edited.path] = {edited.outline.size()};
        for (const int line : lines_to_mark(edited)) {
            if (const int place = place_of_mark(edited.outline, line); place > 0) {
                marked.marks.push_back({line, place, bytes_});
                bytes_ += 4;
            }
        }
    }
    write_file(file_, std::string(bytes_, 0));
}

Revision GpuMarks::written_into(const Repository& repository, const Revision& revision) const {
    if (bytes_ == 0) {
        return revision;
    }
    std::map<std::string, std::string> texts{
        {kMappingFile, repository.text(revision, kMappingFile) +
                           fmt::format(fmt::runtime(kMapping), bytes_, file_.string())}};
    for (const auto& [path, marked] : files_) {
        const Outline outline(repository.text(revision, path));
        std::vector<std::string> lines;
        for (int line = 1; line <= outline.size(); ++line) {
            lines.push_back(outline.source(line));  // a mark must not land in a comment
        }
        for (const Mark& mark : marked.marks) {
            int place = mark.place;
            while (place > 1 && outline.directive(place - 1) == "pragma") {
                --place;  // it must stand right before its loop
            }
            std::string& code = lines.at(place - 1);
            code.insert(is_label(code) ? replace_all(code, "::", "..").find(':') + 1 : 0,
                        fmt::format("QUANTGATE_MARK({})\n", mark.offset));
        }
        const auto version = std::ranges::find_if(
            lines, [](const std::string& code) { return code.starts_with("#version"); });
        lines.insert(version == lines.end() ? lines.begin() : version + 1,
                     is_shader(path) ? kShaderMark
                                     : replace_all(kCudaMark, "BYTES", std::to_string(bytes_)));
        texts[path] = fmt::format("{}\n", fmt::join(lines, "\n"));
    }
    return repository.with_texts(revision, texts);
}

Traces GpuMarks::added_to(Traces traces) const {
    const std::string written = read_file(file_);
    for (const auto& [path, marked] : files_) {
        FileTrace& trace = traces[path] = {.compiled = true, .traceable = true};
        for (int line = 1; line <= marked.lines; ++line) {
            trace.kept.insert(line);
            trace.counted[line] = false;
        }
        for (const Mark& mark : marked.marks) {
            trace.counted[mark.line] = written.substr(mark.offset, 4) != std::string(4, 0) ||
                                       contains(written, fmt::format("mark {} ran", mark.offset));
        }
    }
    return traces;
}

}  // namespace quantgate
