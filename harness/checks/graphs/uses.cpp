#include "harness/checks/graphs/uses.h"

#include <algorithm>

#include "base/text.h"
#include "harness/checks/models/recipe.h"
#include "harness/checks/sessions/loading.h"
#include "harness/checks/tiny_model.h"
#include "harness/checks/trials.h"
#include "model/sizes.h"

namespace quantgate {
namespace {

using Action = protocol::ChangeMemory::Action;

/// Raise it with any change to what a use does. A baseline's results then count as of other inputs.
constexpr int kDefinition = 5;
/// Of the logits' spread.
constexpr double kQ80Bound = 0.15;
/// llama.h's flags for a saved state.
constexpr int kPartialState = 1;
constexpr int kStateOnDevice = 2;

/// The first batch is longer than a micro-batch. Then batches of one shape go to other sequences.
constexpr const char* kSideBySide =
    "add 0 42 1 17 2 7; add 0 1 1 1 2 1; add 0 1; add 1 1; add 2 1 0 1; back 1 3; add 1 2";
constexpr const char* kCopies = "add 0 26; copy 0 1; add 0 2 1 3; drop 0; add 1 1; keep 1; add 1 1";
constexpr const char* kSaves =
    "add 0 9 1 14; add 1 9 0 2; save 1; drop 1; add 0 5; restore 1; add 1 2";
constexpr const char* kReloads = "add 0 5 2 23; reload; add 0 1 2 2";
constexpr const char* kBothSaves = "add 0 5 1 9; save 1; drop 1; reload; restore 2; add 0 1 2 2";
constexpr const char* kShiftsOfTwo =
    "add 0 36 1 28; shift 0 2 7; shift 1 1 4; shift 0 1 3; add 0 1 1 2; add 1 1";
/// The batch after the shift has the shape of the one before, whose graph it might reuse.
constexpr const char* kShiftInGeneration = "add 0 36; add 0 1; shift 0 2 7; add 0 1";

/// Those that have defaults in some architectures, and give no tensor its size.
constexpr const char* kOptionalKeys =
    "*sliding_window* *alibi* *clamp* expert_gating_func expert_weights_* logit_scale "
    "residual_scale use_parallel_residual rope.freq_base* rope.scaling.*";

Settings in_mode(Mode mode) {
    Settings settings = kExact;
    settings.mode = mode;
    return settings;
}

TinyModel with_a_prediction_layer(TinyModel model) {
    const double layers = std::get<GgufNumbers>(model.keys.at("block_count")).numbers.at(0)++;
    for (auto& [key, value] : model.keys) {
        if (auto* list = std::get_if<GgufNumbers>(&value);
            list != nullptr && list->is_array &&
            list->numbers.size() == static_cast<size_t>(layers) && !contains(key, "sections")) {
            list->numbers.push_back(std::ranges::max(list->numbers));
        }
    }
    model.keys["nextn_predict_layers"] = uint32_t{1};
    return model;
}

class Uses {
  public:
    Uses(const UsesJob& job, Workspace& space)
        : job_(job),
          space_(space),
          worker_(space.worker),
          llama_(worker_),
          trials_(worker_),
          folder_(space.scratch / "tiny-"),
          file_(folder_.path() / "model.gguf"),
          tensors_(make_tiny_model(job.architecture, job.model, worker_, file_)) {}

    Result all() {
        load(file_);
        add("prompt", [&] { return unquantized_ = prompt(); });
        if (const std::string failure = trials_.failure_of("prompt"); !failure.empty()) {
            return does_not_run(failure);
        }
        other_files();
        fewest_keys();
        other_settings();
        long_rope();
        prediction_layer();
        adapters();
        quantize("Q8_0", file_, "Q8_0");
        quantize("Q4_0", file_, "Q4_0");
        quantize("Q4_K_M", file_, "Q4_K_M");
        if (job_.model.causal && !job_.model.encoder) {
            sessions();
        }
        return trials_.finish(cache_key(kDefinition, job_));
    }

  private:
    void load(const fs::path& file, Settings settings = kExact) {
        settings.embeddings |= job_.model.embeddings;
        llama_.load(file, settings);
    }

    /// Only the last tokens get logits, and one batch has none.
    Logits prompt() {
        Random random(0, "prompt");
        const std::vector<Token> tokens = random_tokens(random, 24);
        if (job_.model.encoder) {
            worker_.call(protocol::RunEncoder{tokens});
        }
        return job_.model.causal ? llama_.logits_of(tokens, 19, {8, 15, 1})
                                 : llama_.logits_of(tokens, 0);
    }

    void add(const std::string& name, const std::function<Logits()>& use,
             Rounding rounding = Rounding::fine) {
        trials_.add(
            name, [&](std::string& /*words*/) { return use(); }, rounding);
    }

    fs::path written(const Hyperparameters& keys, const std::vector<GgufTensor>& tensors) {
        fs::path path = folder_.path() / fmt::format("{}.gguf", ++files_);
        write_gguf(path, metadata_for(job_.architecture, keys), tensors);
        return path;
    }

    /// Without the tensors that match any of the globs. Empty if it would be the same file.
    fs::path rewritten(const std::string& globs, Hyperparameters keys = {}) {
        std::vector<GgufTensor> kept = tensors_;
        std::erase_if(kept,
                      [&](const GgufTensor& tensor) { return matches_one_of(globs, tensor.name); });
        if (kept.size() == tensors_.size() && keys.empty()) {
            return {};
        }
        keys.insert(job_.model.keys.begin(), job_.model.keys.end());
        return written(keys, kept);
    }

    /// As in older files. A key comes back when the build names it in refusing the model.
    void fewest_keys() {
        Hyperparameters keys = job_.model.keys;
        Hyperparameters dropped = keys;
        std::erase_if(dropped,
                      [](const auto& key) { return !matches_one_of(kOptionalKeys, key.first); });
        std::erase_if(keys, [&](const auto& key) { return dropped.contains(key.first); });
        add("fewest-keys", [&] {
            while (true) {
                try {
                    return load(written(keys, tensors_)), prompt();
                } catch (const BuildFailure& failure) {
                    const auto named = std::ranges::find_if(dropped, [&](const auto& key) {
                        return contains(failure.fault.detail + " ", "." + key.first + " ");
                    });
                    if (named == dropped.end()) {
                        throw;
                    }
                    keys.insert(dropped.extract(named));
                    worker_.end_session();
                }
            }
        });
    }

    void other_files() {
        const auto run = [&](const char* name, const fs::path& file) {
            if (!file.empty()) {
                add(name, [&] { return load(file), prompt(); });
            }
        };
        run("tied", rewritten("output.weight"));
        run("no-biases", rewritten("*attn_?.bias *attn_qkv.bias *attn_output.bias *ffn_up.bias "
                                   "*ffn_gate.bias *ffn_down.bias"));
        run("unfused", rewritten("*attn_qkv.* *ffn_gate_up_exps.*"));
        if (const std::vector<GgufTensor> fused = with_fused_attention(tensors_);
            fused.size() < tensors_.size()) {
            run("fused", written(job_.model.keys, fused));
        }
        run("fewer-norms", rewritten("*attn_?_norm.* *attn_norm_2.*"));
        // With the usual one, a norm that is applied twice changes next to nothing.
        run("large-epsilon", rewritten("", {{"attention.layer_norm_epsilon", 0.5F},
                                            {"attention.layer_norm_rms_epsilon", 0.5F}}));
    }

    /// Makes the model only if the build gives it a tensor with that in its name.
    bool made_with(const char* use, const char* tensor_name, const TinyModel& model,
                   const fs::path& file) {
        bool has_it = false;
        trials_.note(use, [&] {
            has_it = std::ranges::any_of(
                list_tensors(job_.architecture, model, worker_, file),
                [&](const auto& tensor) { return contains(tensor.name, tensor_name); });
            return "no failure";
        });
        if (has_it) {
            make_tiny_model(job_.architecture, model, worker_, file);
        }
        return has_it;
    }

    void long_rope() {
        const fs::path file = folder_.path() / "long-rope.gguf";
        TinyModel model = job_.model;
        model.keys["rope.scaling.type"] = "longrope";
        if (made_with("long-rope", "rope_factors", model, file)) {
            add("with-rope-factors", [&] { return load(file), prompt(); });
        }
    }

    void prediction_layer() {
        const fs::path file = folder_.path() / "longer.gguf";
        if (made_with("prediction-layer", "nextn", with_a_prediction_layer(job_.model), file)) {
            add("beside-a-prediction-layer", [&] { return load(file), prompt(); });
            add("drafts", [&] { return load(file, in_mode(Mode::drafting)), prompt(); });
            quantize("Q4_K_M-with-a-prediction-layer", file, "Q4_K_M");
        }
    }

    void other_settings() {
        for (const auto& [name, mode] : {std::pair{"stretched-rope", Mode::stretched},
                                         {"not-causal", Mode::not_causal},
                                         {"from-embeddings", Mode::from_embeddings}}) {
            // Without tokens, llama.cpp would look these up by whatever lies in memory.
            if (mode != Mode::from_embeddings || Gguf(file_).find("value_embd.weight") == nullptr) {
                add(name, [&, &mode = mode] { return load(file_, in_mode(mode)), prompt(); });
            }
        }
        Settings settings = kExact;
        settings.threads = 5;  // more than there are heads
        add("threads", [&] { return load(file_, settings), prompt(); });
        trials_.note("vocabulary-only", [&] {
            llama_.load(file_, {.mode = Mode::vocabulary_only});
            return "no failure";
        });
        for (int pooling = 1;
             const char* name : {"mean-pooling", "first-pooling", "last-pooling", "ranking"}) {
            settings = kExact;
            settings.embeddings = settings.unified = true;
            settings.pooling = pooling++;
            settings.sequences = 2;
            // Of a generative model, people pool the last token, or rank if it has a head for that.
            if (job_.model.embeddings || settings.pooling == 3 ||
                (settings.pooling == kRankPooling &&
                 Gguf(file_).find("cls.output.weight") != nullptr)) {
                // A reranker's score goes through no projection.
                const fs::path ranker =
                    settings.pooling == kRankPooling ? rewritten("dense_*") : fs::path();
                add(name,
                    [&] { return load(ranker.empty() ? file_ : ranker, settings), pooled(); });
            }
        }
        // The build then tries a graph to decide on flash attention.
        settings = {.context = 128, .threads = 1, .batch = 64, .keeps_weights = true};
        settings.flash_attention.reset();
        settings.sequences = 2;
        settings.pooling = job_.model.embeddings ? 1 : settings.pooling;
        add(
            "defaults",
            [&] { return load(file_, settings), job_.model.embeddings ? pooled() : prompt(); },
            Rounding::rough);
        if (!job_.model.causal) {
            trials_.note("state", [&] {
                load(file_);
                prompt();
                return worker_.call(protocol::ChangeMemory{Action::save, -1}).done ? "a state"
                                                                                   : "none";
            });
        }
    }

    Logits pooled() {
        Random random(0, "pooled");
        worker_.call(protocol::DecodeTogether{
            {{random_tokens(random, 9), 0, 0}, {random_tokens(random, 5), 0, 1}}});
        Logits rows;
        llama_.add_logits(0, 2, rows);
        return rows;
    }

    /// Each is set between batches of one shape, so that a graph that is reused would miss it.
    void adapters() {
        const auto after_a_token = [&](const auto& request) {
            load(file_);
            Logits logits;
            if (job_.model.causal && !job_.model.encoder) {
                llama_.decode(std::array<Token, 2>{5, 6}, 0, 1);
                worker_.call(request);
                llama_.decode(std::array<Token, 2>{7, 8}, 2, 1);
                llama_.add_logits(1, 1, logits);
                return logits;
            }
            worker_.call(request);
            return prompt();
        };
        const fs::path path = folder_.path() / "adapter.gguf";
        write_whole_adapter(path, Gguf(file_));
        add("adapter", [&] { return after_a_token(protocol::SetAdapter{path.string(), 0.5F}); });
        Random random(0, "control");
        std::vector<float> values(2048);
        std::ranges::generate(values, [&] { return random.bell(); });
        add("control-vector", [&] { return after_a_token(protocol::SetControlVector{values}); });
    }

    /// Other cases judge the types and the loss. This says what is quantized at all, and that it
    /// is still the model.
    void quantize(const std::string& name, const fs::path& file, const std::string& preset) {
        trials_.note(name, [&]() -> std::string {
            protocol::QuantizeModel request = request_for({.preset = preset}, space_.build);
            request.source = file.string();
            request.target = (folder_.path() / name).string();
            request.options.blank = preset == "Q4_K_M";  // which is slow
            if (!worker_.call(request)) {
                return kFails + "the build refuses the preset";
            }
            if (!request.options.blank) {
                load(request.target);
                const Logits logits = prompt();
                trials_.hash().add(logits.values);
                const double bound = preset == "Q8_0" ? kQ80Bound * job_.model.noise : INFINITY;
                if (const double off = disagreement(unquantized_, logits); !(off < bound)) {
                    return fmt::format("{}its logits are off by {:.3g} of their spread", kFails,
                                       off);
                }
            }
            return fmt::format(
                "{} unquantized tensors",
                std::ranges::count_if(Gguf(request.target).tensors(), &TensorInfo::is_float));
        });
    }

    void sessions() {
        const auto run = [&](const std::string& name, const char* steps, SessionSetting setting) {
            setting.settings.sequences = kSequences;
            trials_.add(
                name,
                [&](std::string& words) {
                    int taken = 0;
                    Logits logits = logits_of_session(steps_of(steps), setting, worker_, taken);
                    words = fmt::format("{} steps", taken);
                    return logits;
                },
                setting.settings.key_type == kF32 ? Rounding::fine : Rounding::rough);
        };
        Settings unified = kExact;
        unified.unified = unified.windowed = true;
        run("sequences", kSideBySide, {file_, kExact});
        run("unified-sequences", kSideBySide, {file_, unified});
        run("copies", kCopies, {file_, kExact});
        run("unified-copies", kCopies, {file_, unified});
        run("saves", kSaves, {file_, unified});
        run("saves-on-device", kSaves, {file_, kExact, 0, kStateOnDevice});
        run("reloads", kReloads, {file_, kExact});
        run("state-files", kBothSaves, {file_, unified, 0, protocol::kThroughFile});
        run("shifts", kShiftsOfTwo, {file_, kExact});
        run("shift-in-generation", kShiftInGeneration, {file_, kExact});
        run("shifts-of-part", kShiftsOfTwo,
            {rewritten("", {{"rope.dimension_count", uint32_t{16}}}), unified});
        Settings cached = kExact;
        cached.key_type = cached.value_type = kQ80;
        cached.flash_attention = true;
        run("quantized-cache", kSaves, {file_, cached});
        add("checkpoint", [&] { return from_a_checkpoint(); });
        add("rejected-draft", [&] { return after(Mode::snapshots, {{Action::remove, 0, 14}}); });
        add("self-extend", [&] {
            return after(Mode::usual,
                         {{Action::divide, 0, 0, 8, 2}, {Action::shift, 0, 8, -1, -4}});
        });
    }

    /// Goes on from where the changes leave 16 tokens.
    Logits after(Mode mode, const std::vector<protocol::ChangeMemory>& changes) {
        Random random(0, "changes");
        load(file_, in_mode(mode));
        llama_.logits_of(random_tokens(random, 16), 15, {12, 4});
        int last = 0;
        for (const protocol::ChangeMemory& change : changes) {
            last = worker_.call(change).last;
        }
        return two_more(random, last + 1);
    }

    Logits two_more(Random& random, int position) {
        llama_.decode(random_tokens(random, 2), position, 0);
        Logits logits;
        llama_.add_logits(0, 2, logits);
        return logits;
    }

    /// As a server goes back where the memory cannot forget its last tokens.
    Logits from_a_checkpoint() {
        Random random(0, "checkpoint");
        load(file_);
        llama_.decode(random_tokens(random, 23), 0, 22);
        const std::string saved =
            worker_.call(protocol::ChangeMemory{Action::save, 0, -1, -1, kPartialState}).saved;
        llama_.decode(random_tokens(random, 5), 23, 4);
        worker_.call(protocol::ChangeMemory{Action::restore, 0, -1, -1, kPartialState, saved});
        worker_.call(protocol::ChangeMemory{Action::remove, 0, 23});
        return two_more(random, 23);
    }

    const UsesJob& job_;
    Workspace& space_;
    Worker& worker_;
    Llama llama_;
    Trials trials_;
    TemporaryFolder folder_;
    fs::path file_;
    std::vector<GgufTensor> tensors_;
    Logits unquantized_;
    int files_ = 0;
};

}  // namespace

Result perform(const UsesJob& job, Workspace& space) try {
    return Uses(job, space).all();
} catch (const BuildFailure& failure) {
    space.worker.end_session();
    return does_not_run(failure.fault.detail);
}

}  // namespace quantgate
