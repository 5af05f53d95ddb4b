#pragma once

// Lets one build take cache entries from another, if every function that ran to make them is the
// same in both, as is all else in the libraries.

#include "harness/cache/cache.h"
#include "harness/run/capabilities.h"
#include "harness/worker/protocol.h"

namespace quantgate {

/// The digests of the functions that some work rests on, in order.
struct FunctionsRun {
    std::vector<uint64_t> digests;

    void add(const FunctionsRun& other);
};

/// Of a library that the worker says nothing of, all count.
FunctionsRun functions_run_of(const Fingerprints& code,
                              const protocol::ListEntered::Reply& entered);

/// What an entry is made from.
struct Subject {
    enum class Code { own, quantizing, computing };  ///< As in Fingerprints.

    Code code;
    std::string inputs;    ///< A cache_key.
    bool by_llama = true;  ///< Otherwise ggml alone makes it from those inputs.
};

class Reuse {
  public:
    /// Both must outlive it.
    Reuse(const Cache& cache, const Capabilities& build) : cache_(cache), build_(build) {}

    /// Where this build stores it.
    [[nodiscard]] std::string key(const Subject& subject) const;

    /// The key of an entry that holds for this build. What it rests on is added to `rests_on`.
    std::optional<std::string> find(const Subject& subject, FunctionsRun& rests_on) const;

    // These are the cache's own operations, on the entry that `find` gives or with what it needs.

    std::optional<std::string> get(const Subject& subject, FunctionsRun& rests_on) const;
    std::optional<std::string> fetch(const Subject& subject, const fs::path& link,
                                     FunctionsRun& rests_on) const;
    void put(const Subject& subject, std::string_view content, FunctionsRun rests_on) const;
    std::optional<std::string> adopt(const Subject& subject, const fs::path& file,
                                     FunctionsRun rests_on) const;

  private:
    void note(const Subject& subject, FunctionsRun functions_run) const;
    [[nodiscard]] bool is_mapped(const Subject& subject) const;
    [[nodiscard]] std::string index_key(const Subject& subject) const;

    const Cache& cache_;
    const Capabilities& build_;
};

}  // namespace quantgate
