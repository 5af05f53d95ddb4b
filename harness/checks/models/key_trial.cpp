#include "harness/checks/models/key_trial.h"

#include <algorithm>

#include "harness/checks/models/calibration.h"
#include "model/metadata_copy.h"

namespace quantgate {
namespace {

constexpr int kTrialTokens = 128;
/// A GPU may add in another order each time.
constexpr float kNoise = 1e-5;

/// Empty where the build refuses the file.
using Outputs = std::vector<float>;

bool differ(const Outputs& one, const Outputs& other) {
    return !std::ranges::equal(one, other, [](float a, float b) {
        return std::abs(a - b) <= kNoise * std::max(1.0F, std::abs(a)) ||
               (std::isnan(a) && std::isnan(b));
    });
}

Outputs outputs_of(const fs::path& file, const KeyTrialJob& job, const Gguf& reference,
                   Workspace& space) {
    Llama llama(space.worker);
    std::vector<Token> tokens =
        llama
            .tokenize(job.reference.path(), calibration_text().substr(0, 20 * size_t{kTrialTokens}))
            .tokens;
    tokens.resize(
        static_cast<size_t>(std::clamp<double>(trained_context_of(reference), 8, kTrialTokens)));
    const bool encodes = is_encoder(reference);
    llama.load(file, {.context = kTrialTokens,
                      .threads = space.threads,
                      .device_layers = job.device_layers,
                      .embeddings = encodes,
                      .pooling = encodes ? pooling_of(Gguf(file)) : 0});
    return encodes ? llama.embedding_of(tokens)
                   : llama.logits_of(tokens, static_cast<int>(tokens.size()) - 8).values;
}

/// A window or a context that is longer than the trial's text shows only once it is made short.
std::string shortened(const Gguf& file, const std::string& key) {
    if (!file.raw().entries.contains(key) || file.kind(key) != ValueKind::u32 ||
        file.number(key) < kTrialTokens) {
        return "";
    }
    std::string entry(file.raw().entries.at(key));
    return entry.replace(entry.size() - 4, 4, as_chars(std::array{8}));
}

}  // namespace

KeyTrialJob::Answer perform(const KeyTrialJob& job, Workspace& space) {
    const Gguf file(job.file.path());
    const Gguf reference(job.reference.path());
    MetadataCopy::Entries theirs;
    size_t room = 0;
    for (const std::string& key : job.keys) {
        const auto& entries = reference.raw().entries;
        room += (theirs[key] = entries.contains(key) ? entries.at(key) : "").size();
    }
    const TemporaryFolder folder(space.scratch / "keys-");
    const MetadataCopy copy(file, folder.path(), room);

    const auto run = [&](const MetadataCopy::Entries& changed) {
        space.worker.end_session();
        copy.set(changed);
        try {
            return job.vision ? see(copy.path(), *job.vision, 1, space).front()
                              : outputs_of(copy.path(), job, reference, space);
        } catch (const BuildFailure&) {
            return Outputs();
        }
    };
    const Outputs own = run({});
    const auto shows = [&](const MetadataCopy::Entries& changed) {
        const Outputs other = run(changed);
        return !other.empty() && differ(own, other);
    };
    const Outputs restored = run(theirs);
    const bool any = differ(own, restored);
    KeyTrialJob::Answer found;
    for (const std::string& key : job.keys) {
        const std::string brief = std::max(shortened(file, key), shortened(reference, key));
        if ((any && shows({{key, theirs.at(key)}})) ||
            (!own.empty() && !brief.empty() && shows({{key, brief}}))) {
            found.push_back(key);
        }
    }
    // They may act only together.
    return found.empty() && any && !restored.empty() ? job.keys : found;
}

}  // namespace quantgate
