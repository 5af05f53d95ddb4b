#pragma once

#include "harness/checks/sessions/session.h"
#include "harness/config/catalog.h"
#include "harness/run/job.h"

namespace quantgate {

/// A tiny model, with the types of its weights and its cache.
struct Serving {
    std::string architecture;
    TinyModel model;
    std::string preset;
    std::string key_type;
    std::string value_type;
    bool flash_attention = false;
    double bound = 0;  ///< For the disagreement of logits.

    /// "Q8_0-kv-q8_0-flash"
    [[nodiscard]] std::string name() const;
};

/// Those that the build has the architecture and the types for: one for each kind of memory.
std::vector<Serving> servings(const Capabilities& build, const Target& target);

/// Its file, quantized by the build. A failure throws BuildFailure.
class ServedModel {
  public:
    ServedModel(const Serving& serving, Workspace& space);

    [[nodiscard]] const SessionSetting& setting() const { return setting_; }
    [[nodiscard]] const fs::path& folder() const { return folder_.path(); }

  private:
    TemporaryFolder folder_;
    SessionSetting setting_;
};

/// A random session on one of these, drawn from the trial's number. Returns its fault, shrunk.
std::vector<Fault> try_session(const std::vector<Serving>& choices, int64_t trial,
                               Workspace& space);

}  // namespace quantgate
