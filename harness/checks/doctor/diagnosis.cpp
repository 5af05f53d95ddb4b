#include "harness/checks/doctor/diagnosis.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "base/folders.h"
#include "base/text.h"
#include "harness/checks/doctor/damage.h"
#include "harness/checks/models/model_file.h"
#include "model/scoring.h"
#include "model/sizes.h"
#include "quant/random.h"
#include "quant/reproducer.h"

namespace quantgate {
namespace {

using Culprit = Diagnosis::Culprit;

constexpr size_t kMostTokens = 64;  // past the 32 at which backends switch kernels
constexpr size_t kMostOwnTokens = 8192;
constexpr int64_t kMostReproducerBytes = 16 * kMiB;
/// A sound 4-bit cache stays below this distance from an F16 one.
constexpr double kRuinousDistance = 1;
/// In nats for a token. A model that has learned any language gains more from the words' order.
constexpr double kLeastGain = 1;

const std::array<std::pair<const char*, const char*>, 2> kPrompts{
    {{"English", "The old man lived in a small house at the end of the road. Every morning he got "
                 "up early, made a cup of tea, and walked down to the sea with his dog. One day, "
                 "when the sun was not yet up, he saw that the door of the"},
     {"Chinese", "老人住在路尽头的一座小房子里。每天早上，他很早就起床，泡一杯茶，然后带着他的狗走"
                 "到海边。有一天，太阳还没有升起来，他发现"}}};

/// The mean loss, in nats, over the prompt's scored tokens.
double loss_on(const Prompt& prompt, const Logits& logits) {
    const auto scored = std::span(prompt.tokens).last(logits.rows());
    double sum = 0;
    for (size_t i = 1; i < scored.size(); ++i) {
        sum += nll_of(logits.row(i - 1), scored[i]);
    }
    return sum / static_cast<double>(scored.size() - 1);
}

Setup setup_for(const TestedBuild& build, const DecodeOptions& decode) {
    const Target& target = build.target();
    Setup setup{target,
                {.threads = target.threads,
                 .batch = std::min(decode.ubatch > 0 ? decode.ubatch : Settings().batch,
                                   decode.batch > 0 ? decode.batch : INT_MAX),
                 .key_type = build.capabilities().type(decode.key_types.front()).id,
                 .value_type = build.capabilities().type(decode.value_types.front()).id,
                 .flash_attention = decode.flash_attention,
                 .flags = decode.flags}};
    if (decode.device_layers.value_or(-1) >= 0) {
        setup.settings.device_layers = decode.device_layers.value_or(0);
    }
    setup.target.watched = false;
    return setup;
}

Setup on_the_cpu(Setup setup) {
    setup.target.device = "cpu";
    setup.target.lavapipe.reset();
    std::erase_if(setup.settings.flags, [](const auto& flag) {
        return !changes_the_model(flag.first) && flag.first != "no-repack";
    });
    return setup;
}

std::string name_of(const Target& target) {
    return target.device == "cpu" ? "the CPU"
           : target.lavapipe      ? target.lavapipe->device
                                  : target.device;
}

/// The tensor whose type chooses the kernel.
const NodeTensor& subject_of(const Node& node) {
    return node.kind == "SET_ROWS" || node.kind == "CPY"
               ? node.result
               : node.operands.at(node.kind == "FLASH_ATTN_EXT" ? 1 : 0);
}

class Doctor {
  public:
    Doctor(const TestedBuild& build, const Gguf& file, const DecodeOptions& decode)
        : build_(build.capabilities()),
          file_(file),
          device_(setup_for(build, decode)),
          cpu_(on_the_cpu(device_)),
          worker_(cpu_.target),
          examiner_(file, build_, worker_) {}

    Diagnosis diagnose(const Fields& own_prompts) {
        fmt::print(stderr, "reading the weights\n");
        worker_.step("decoding the weights");
        if (const std::vector<std::string> damage =
                damaged_tensors(file_, source_reader(file_, worker_, build_), build_);
            !damage.empty()) {
            return blame_file(fmt::format("{} of its tensors {} damaged", damage.size(),
                                          damage.size() == 1 ? "is" : "are"),
                              damage);
        }
        try {
            for (const auto& [name, text] : kPrompts) {
                add_prompt(name, text, kMostTokens);
            }
            for (const auto& [name, text] : own_prompts) {
                add_prompt(name, text, kMostOwnTokens);
            }
        } catch (const BuildFailure& failure) {
            return blame_file(kCannotLoad, {failure.fault.detail});
        }
        for (const Prompt& prompt : prompts_) {
            const Examination& on_cpu = on_cpu_.emplace_back(examine(cpu_, prompt, nullptr));
            if (on_cpu.trouble && on_cpu.trouble->kind == Trouble::Kind::loading) {
                return blame_file(kCannotLoad, {on_cpu.trouble->detail});
            }
            const Logits* right = on_cpu.trouble ? nullptr : &on_cpu.logits;
            if (const auto trouble = device_.target.device == "cpu"
                                         ? std::nullopt
                                         : examine(device_, prompt, right).trouble;
                trouble && (right != nullptr || trouble->kind == Trouble::Kind::operation)) {
                return blame_build(*trouble, device_, prompt, right);
            }
            if (on_cpu.trouble) {
                return blame_build(*on_cpu.trouble, cpu_, prompt, nullptr);
            }
        }
        return judge_the_whole();
    }

  private:
    static constexpr const char* kCannotLoad =
        "the build cannot load it, even on the CPU. A newer llama.cpp may";

    void add_prompt(const std::string& name, const std::string& text, size_t most) {
        worker_.step("reading the vocabulary");
        Tokenized tokenized = Llama(worker_).tokenize(prompts_.empty() ? file_.paths().front() : "",
                                                      text, true, device_.settings.flags);
        std::ranges::move(split(tokenized.warnings, '\n'), std::back_inserter(found_.notes));
        if (tokenized.tokens.size() < kSteps + 2 && most == kMostOwnTokens) {
            throw Error("{} has {} tokens, and a prompt needs {}", name, tokenized.tokens.size(),
                        kSteps + 2);
        }
        tokenized.tokens.resize(std::min(tokenized.tokens.size(), most));
        if (tokenized.tokens.size() >= kSteps + 2) {
            prompts_.push_back({name, tokenized.tokens});
        } else if (prompts_.empty()) {
            throw BuildFailure({kGaveUp, "its vocabulary has almost no tokens for English"});
        }
    }

    Examination examine(const Setup& setup, const Prompt& prompt, const Logits* on_cpu) {
        fmt::print(stderr, "running the {} prompt on {}\n", one_line(prompt.name),
                   name_of(setup.target));
        Examination seen = examiner_.examine(setup, prompt, on_cpu, true);
        checked_ += seen.checked;
        unchecked_.insert(seen.unchecked.begin(), seen.unchecked.end());
        if (!seen.logits.values.empty()) {
            found_.outputs.push_back(fmt::format(
                "{}, {}: perplexity {:.4g}, then \"{}\"", prompt.name, name_of(setup.target),
                std::exp(loss_on(prompt, seen.logits)), seen.continuation));
        }
        return seen;
    }

    Diagnosis blame_file(const std::string& why, std::vector<std::string> evidence) {
        found_.culprit = Culprit::file;
        found_.headline = "the file is at fault: " + why;
        found_.evidence = std::move(evidence);
        return found_;
    }

    void describe(const WrongNode& wrong, const Prompt& prompt) {
        const auto& [node, miss] = wrong.call;
        const NodeReader& reader = examiner_.reader();
        found_.evidence.push_back(
            fmt::format("first at {}, on the {} prompt {}", node.kind, prompt.name, wrong.when));
        for (const NodeTensor& operand : node.operands) {
            if (operand.type >= 0) {
                found_.evidence.push_back("  takes " + reader.describe(operand));
            }
        }
        found_.evidence.push_back("  gives " + reader.describe(node.result));
        if (miss) {
            found_.evidence.push_back(fmt::format(
                "  value [{}, {}] is {:.4g}, and should be {:.4g} ± {:.1g}",
                miss->piece.column + miss->place, fmt::join(miss->piece.row, ", "), miss->value,
                miss->piece.values[miss->place], miss->piece.errors[miss->place]));
        }
    }

    [[nodiscard]] std::string headline_of(const Trouble& trouble, const Target& target) const {
        const Node* node = trouble.node ? &trouble.node->call.node : nullptr;
        const std::string place =
            node != nullptr && node->on_cpu && !target.on_cpu() ? "the CPU" : name_of(target);
        const std::string what = node == nullptr
                                     ? "the model"
                                     : fmt::format("{} of {}", node->kind,
                                                   examiner_.reader().type(subject_of(*node)).name);
        switch (trouble.kind) {
            case Trouble::Kind::loading:
                return fmt::format("{} cannot load the model, and the CPU can", place);
            case Trouble::Kind::operation:
                return node != nullptr && trouble.node->call.miss
                           ? fmt::format("{} computes {} wrongly", place, what)
                           : fmt::format("{} crashes or hangs in {}", place, what);
            case Trouble::Kind::together:
                return fmt::format("{} goes wrong in {}, but only where operations run together",
                                   place, what);
            case Trouble::Kind::not_finite:
                return fmt::format("{} gives NaN or infinity in {}", place, what);
            case Trouble::Kind::unlike_cpu:
                break;
        }
        return fmt::format(
            "{} gives other logits than the CPU, though no operation was seen to be wrong", place);
    }

    Diagnosis blame_build(const Trouble& trouble, const Setup& setup, const Prompt& prompt,
                          const Logits* on_cpu) {
        found_.culprit = Culprit::build;
        found_.headline = headline_of(trouble, setup.target);
        if (trouble.node) {
            describe(*trouble.node, prompt);
        }
        found_.evidence.insert(found_.evidence.end(), trouble.detail.empty() ? 0 : 1,
                               trouble.detail);
        if (trouble.node && trouble.node->alone) {
            write_reproducer(*trouble.node->alone, setup.target);
        }
        found_.remedies = try_switches(setup, trouble, file_, [&](const Setup& other) {
            return !examiner_.examine(other, prompt, on_cpu, false).trouble;
        });
        if (trouble.kind == Trouble::Kind::not_finite && on_cpu == nullptr &&
            found_.remedies.help.empty()) {
            return blame_file("its weights or metadata lead to NaN or infinity", found_.evidence);
        }
        return found_;
    }

    void write_reproducer(const Call& call, const Target& target) {
        int64_t bytes = 0;
        for (const NodeTensor& operand : call.node.operands) {
            bytes += operand.size;
        }
        if (bytes > kMostReproducerBytes) {
            found_.notes.emplace_back(
                "the operation goes wrong alone too, but is too large for a reproducer");
            return;
        }
        const Piece piece = call.miss ? call.miss->piece : Piece();
        const auto span = [](const Eigen::ArrayXd& values) {
            return std::span(values.data(), values.size());
        };
        found_.reproducer =
            reproducer_data(
                call.node, call.node.on_cpu && !target.on_cpu() ? "cpu" : target.device,
                target.threads,
                {offset_of(call.node.result, piece.row), piece.column, span(piece.values),
                 span(piece.errors), kWrongOnAverage, kWrongAlone}) +
            read_file(resource_folder() / "quant/reproducer/node.c.in");
    }

    /// Whether the cache's types ruin the model. From here on, the CPU has an F16 cache.
    bool blames_the_cache() {
        if (cpu_.settings.key_type == kF16 && cpu_.settings.value_type == kF16) {
            return false;
        }
        cpu_.settings.key_type = cpu_.settings.value_type = kF16;
        double far = 0;
        for (size_t i = 0; i < prompts_.size(); ++i) {
            const Logits plain = examiner_.logits_of(cpu_, prompts_[i]);
            far = std::max(far, distance(plain, std::exchange(on_cpu_[i].logits, plain)));
        }
        const std::string loss =
            fmt::format("the cache's types move the logits by a median KLD of {:.2g}", far);
        if (far <= kRuinousDistance) {
            found_.notes.push_back(loss);
            return false;
        }
        found_.culprit = Culprit::settings;
        found_.headline = "this model cannot bear such a coarse KV cache";
        found_.evidence = {"each operation is right, yet " + loss};
        found_.remedies.help = {"-ctk f16 -ctv f16"};
        return true;
    }

    bool blames_the_graph() {
        if (!unsupported(file_).empty() ||
            std::ranges::any_of(cpu_.settings.flags,
                                [](const auto& flag) { return changes_the_model(flag.first); })) {
            found_.notes.emplace_back("the graph was not held to quantgate's own forward pass, "
                                      "which lacks this model or flag");
            return false;
        }
        fmt::print(stderr, "running quantgate's own forward pass\n");
        const ForwardPass pass(file_, source_reader(file_, worker_, build_), cpu_.target.threads);
        const Logits& logits = on_cpu_.front().logits;
        const double far =
            distance({logits.vocabulary, pass.logits(prompts_.front().tokens, 0)}, logits);
        if (far > kWrongDistance) {
            found_.culprit = Culprit::build;
            found_.headline =
                "llama.cpp's graph for this model differs from quantgate's own forward pass";
            found_.evidence = {fmt::format(
                "each operation is right, yet the logits are off by a median KLD of {:.2g}", far)};
        }
        return far > kWrongDistance;
    }

    /// Every operation is right. What is left is the graph that they make, and the file's meaning.
    Diagnosis judge_the_whole() {
        if (blames_the_cache() || blames_the_graph()) {
            return found_;
        }
        double gain = 0;
        for (size_t i = 0; i < prompts_.size() && gain < kLeastGain; ++i) {
            Prompt shuffled = prompts_[i];
            Random random(0);
            for (size_t place = shuffled.tokens.size(); --place > 1;) {
                std::swap(shuffled.tokens[place], shuffled.tokens[1 + random.next() % place]);
            }
            gain = std::max(gain, loss_on(shuffled, examiner_.logits_of(cpu_, shuffled)) -
                                      loss_on(prompts_[i], on_cpu_[i].logits));
        }
        const bool silent =
            std::ranges::all_of(on_cpu_, &std::string::empty, &Examination::continuation);
        if (gain < kLeastGain || silent) {
            return blame_file(silent
                                  ? "it ends every prompt in mid-sentence"
                                  : "it predicts text hardly better than the same words shuffled",
                              {"each operation is right, so its weights, metadata or vocabulary do "
                               "not fit each other"});
        }
        found_.headline = fmt::format("no fault was found on {}", name_of(device_.target));
        found_.evidence = {fmt::format(
            "{} operations were right, in a batch and token by token, and no tensor is damaged",
            checked_)};
        if (!unchecked_.empty()) {
            found_.notes.push_back(fmt::format("these operations have no reference on the CPU: {}",
                                               fmt::join(unchecked_, ", ")));
        }
        return found_;
    }

    const Capabilities& build_;
    const Gguf& file_;
    Setup device_;
    Setup cpu_;
    Worker worker_;
    Examiner examiner_;
    std::vector<Prompt> prompts_;
    std::vector<Examination> on_cpu_;  ///< By prompt.
    int64_t checked_ = 0;
    std::set<std::string> unchecked_;
    Diagnosis found_;
};

}  // namespace

Diagnosis diagnose(const TestedBuild& build, const fs::path& model, const DecodeOptions& decode,
                   const Fields& prompts) {
    if (const Build& libraries = build.target().build;
        libraries.is_ik_llama || !libraries.has_llama() || libraries.cross.big_endian()) {
        throw Error("doctor -m needs a little-endian build of llama.cpp itself, with libllama");
    }
    if (!fs::is_regular_file(model) || !MappedFile(model).bytes().starts_with("GGUF")) {
        throw Error("{} is no GGUF file", model.string());
    }
    std::optional<Gguf> file;
    try {
        check_tensors(file.emplace(model), build.capabilities());
    } catch (const Error& error) {
        return {Culprit::file, "the file is at fault: it cannot be read", {error.what()}};
    }
    if (is_encoder(*file) || hyperparameter(*file, "decoder_start_token_id")) {
        throw Error("doctor -m is for models that continue a text, and this one is an encoder");
    }
    try {
        return Doctor(build, *file, decode).diagnose(prompts);
    } catch (const BuildFailure& failure) {
        return {Culprit::build, "the build crashes or hangs", {failure.fault.detail}};
    }
}

}  // namespace quantgate
