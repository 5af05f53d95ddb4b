#pragma once

#include "harness/checks/input_file.h"
#include "harness/checks/models/decoding.h"
#include "harness/checks/models/recipe.h"
#include "harness/record/result.h"
#include "harness/run/job.h"
#include "model/forward/forward.h"
#include "model/imatrix.h"

namespace quantgate {

/// The GGUF that a case runs: an upload, what the build makes of the source, or else the source.
struct ModelFile {
    /// It tokenizes, and errors are measured against it. Without a reference, the upload.
    InputFile source;
    std::optional<InputFile> upload;
    std::optional<Mix> recipe;
    std::optional<InputFile> imatrix;
    bool is_static = false;  ///< The imatrix only weighs its errors, and the build is not given it.
};

/// All that the file's bytes depend on. Any share of the threads may make it.
Subject file_subject(const ModelFile& file, const Target& target);

/// Such a file, opened. The build quantizes it unless the cache has it.
class OpenModel {
  public:
    OpenModel(const ModelFile& file, Workspace& space);

    /// False if the build has no quantizer for the preset; nothing else may then be called.
    [[nodiscard]] bool offered() const { return gguf_.has_value(); }
    [[nodiscard]] const Gguf& gguf() const { return *gguf_; }
    [[nodiscard]] const Gguf& source() const { return source_; }
    [[nodiscard]] bool is_upload() const { return file_.upload.has_value(); }
    [[nodiscard]] Imatrix imatrix() const;

    /// A hash of the file's content, or nothing if none was taken.
    [[nodiscard]] const std::optional<std::string>& identity() const { return identity_; }

    /// Loads the file into the build, on the job's threads unless the settings name others.
    Llama load(Settings settings, const std::optional<Watch>& watch = {}) const;

    /// Decodes weights with the build's plain decoders, which the format cases guard.
    [[nodiscard]] WeightReader reader() const;

  private:
    [[nodiscard]] bool quantize(const Mix& recipe, const fs::path& target) const;

    ModelFile file_;
    Workspace& space_;
    Gguf source_;
    TemporaryFolder folder_;
    std::optional<Gguf> gguf_;
    std::optional<std::string> identity_;
};

/// Leaves every tensor to the build's plain decoders.
WeightReader build_reader(const Gguf& file, Worker& worker, const Capabilities& build);

/// Reads float tensors itself, and leaves only quantized ones to the build.
WeightReader source_reader(const Gguf& file, Worker& worker, const Capabilities& build);

/// The result of a case whose preset is not `offered`.
Result not_offered(const ModelFile& file = {});

}  // namespace quantgate
