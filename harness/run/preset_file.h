#pragma once

#include "harness/run/subject.h"
#include "model/forward/forward.h"

namespace quantgate {

/// The subject as one preset, custom mix or upload. The build quantizes it unless the cache has it.
class PresetFile {
  public:
    PresetFile(Worker& worker, const Subject& subject, const Offer& offer, const std::string& name);

    /// False if the build has no quantizer for the preset; nothing else may then be called.
    [[nodiscard]] bool offered() const { return gguf_.has_value(); }
    [[nodiscard]] const Gguf& gguf() const { return *gguf_; }
    /// A hash of the file's content, or nothing if none was taken.
    [[nodiscard]] const std::optional<std::string>& identity() const { return identity_; }

    /// Loads the file into the build. Unset fields mean the subject's context and the task's
    /// threads.
    Llama& load(Settings settings = {}) const;

    /// Decodes weights with the build's plain decoders, which the format cases guard.
    [[nodiscard]] WeightReader reader() const;

  private:
    bool quantize(const fs::path& target, const std::string& name) const;

    Worker& worker_;
    const Subject& subject_;
    const Offer& offer_;
    TemporaryFolder folder_;
    std::optional<Gguf> gguf_;
    std::optional<std::string> identity_;
};

/// The cache key of the file: all that its bytes depend on.
std::string file_key(const Target& target, const Subject& subject, const Offer& offer,
                     const std::string& name);

/// Reads float tensors itself, and leaves only quantized ones to the build.
WeightReader source_reader(const Gguf& file, const Offer& offer, Worker& worker);

/// The result of a case whose preset is not `offered`.
Result not_offered();

}  // namespace quantgate
