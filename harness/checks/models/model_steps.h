#pragma once

#include "base/error.h"
#include "harness/checks/models/inputs.h"
#include "harness/run/tested_build.h"

namespace quantgate {

/// A text, and how it is to be tokenized.
struct TextToRead {
    enum class Reading { plain, special, chat };

    /// So many bytes of the model's corpus. Conversations are rendered, and encoded.
    static TextToRead start_of(const ModelInputs& model, size_t bytes);

    std::string bytes;
    Reading reading;
    bool is_part = false;
};

/// Runs the jobs that prepare one model. After the build's first fault, none runs.
class ModelSteps {
  public:
    ModelSteps(const TestedBuild& build, const ModelInputs& model);

    /// For what the steps make. It lasts as long as this does.
    [[nodiscard]] const fs::path& folder() const { return folder_.path(); }

    [[nodiscard]] const std::optional<Fault>& fault() const { return fault_; }
    void fail(const std::optional<Fault>& fault) { fault_ = fault_ ? fault_ : fault; }

    /// Throws if one of the model's files is no longer the one that was hashed.
    void require_unchanged() const;

    [[nodiscard]] Task task_for(const Job& job) const {
        return {.id = scope_, .job = job, .time_limit = time_limit_};
    }

    template <typename T>
    std::optional<typename T::Answer> run(const T& job, const std::string& title) {
        if (fault_) {
            return std::nullopt;
        }
        const Reply reply = build_.run(task_for(Job(job)), title);
        require_unchanged();
        fault_ = reply.fault;
        return fault_ ? std::nullopt
                      : std::optional(wire::decode<typename T::Answer>(reply.answer));
    }

    /// Where the build is not what is judged, so that its fault leaves no verdict.
    template <typename T> typename T::Answer run_or_throw(const T& job, const std::string& title) {
        std::optional<typename T::Answer> answer = run(job, title);
        if (!answer) {
            throw Error("the local build failed in {}: {}: {}", title, fault_->cause,
                        fault_->detail);
        }
        return std::move(*answer);
    }

    /// As `run`, from the cache if this build has answered it before.
    template <typename T>
    std::optional<typename T::Answer> kept(const T& job, const std::string& title) {
        const std::string key =
            cache_key(Job(job).hash(), build_.capabilities().fingerprints.computing);
        if (const auto cached = build_.cache().get(key)) {
            return wire::decode<typename T::Answer>(*cached);
        }
        std::optional<typename T::Answer> answer = run(job, title);
        if (answer) {
            build_.cache().put(key, wire::encode(*answer));
        }
        return answer;
    }

    /// A file of the user's own that does not load is an error, and not the build's fault.
    std::optional<Tokenized> tokenize(const InputFile& file, const TextToRead& text,
                                      bool users_own);

  private:
    const TestedBuild& build_;
    CaseId scope_;
    ModelSources files_;
    Settings settings_;
    unsigned time_limit_;
    TemporaryFolder folder_;
    std::optional<Fault> fault_;
};

}  // namespace quantgate
