#pragma once

// Which changed lines of a GPU's code run. In a scratch build, a statement before each says so.
// Vulkan's software driver runs a shader in the worker's own memory, so there it writes to a file
// that is mapped at a fixed address. A CUDA kernel prints its mark, once.

#include "harness/source/change_text.h"
#include "harness/source/tracing.h"

namespace quantgate {

bool is_shader(const std::string& path);
bool is_cuda(const std::string& path);

/// The line before whose statement a mark shows that `line` ran. 0 if there is no such place.
int place_of_mark(const Outline& outline, int line);

class GpuMarks {
  public:
    /// `file` is emptied, and is to get the marks.
    GpuMarks(const std::vector<EditedFile>& files, fs::path file);

    /// The revision with those statements. Only the software driver may run its shaders.
    [[nodiscard]] Revision written_into(const Repository& repository,
                                        const Revision& revision) const;

    /// With the lines that have run so far.
    [[nodiscard]] Traces added_to(Traces traces) const;

  private:
    struct Mark {
        int line = 0;
        int place = 0;
        size_t offset = 0;  ///< In the file.
    };
    struct Marked {
        int lines = 0;
        std::vector<Mark> marks;
    };

    fs::path file_;
    size_t bytes_ = 0;
    std::map<std::string, Marked> files_;
};

}  // namespace quantgate
