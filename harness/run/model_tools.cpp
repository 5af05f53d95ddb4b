#include "harness/run/model_tools.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

namespace quantgate {

PresetFile::PresetFile(Worker& worker, const Subject& subject, const Offer& offer,
                       const std::string& preset)
    : worker_(worker),
      subject_(subject),
      offer_(offer),
      path_(preset == kReference ? subject.spec.file : subject.folder / (preset + ".gguf")) {
    if (!fs::exists(path_)) {
        std::vector<ImportanceView> imatrix;
        for (const auto& [name, values] : subject.imatrix) {
            imatrix.push_back({name.c_str(), values});
        }
        // Other cases may be looking for the file, so it gets its name only when it is whole.
        const fs::path own = subject.folder / fmt::format("{}.gguf", getpid());
        Llama& llama = worker.start().llama();
        worker.pulse().step("quantizing");
        if (!llama.quantize(subject.spec.file.c_str(), own.c_str(), offer.presets.at(preset),
                            imatrix, worker.threads())) {
            return;
        }
        temporary_ = !keeps_files(subject);
        path_ = temporary_ ? own : path_;
        fs::rename(own, path_);
    }
    gguf_.emplace(path_);
}

PresetFile::~PresetFile() {
    if (std::error_code ignored; temporary_) {
        fs::remove(path_, ignored);
    }
}

Llama& PresetFile::load(Settings settings) const {
    settings.context = settings.context > 0 ? settings.context : subject_.chunks.context;
    settings.threads = settings.threads > 0 ? settings.threads : worker_.threads();
    Llama& llama = worker_.start().llama();
    worker_.pulse().step("loading the model");
    llama.load(path_.c_str(), settings);
    return llama;
}

WeightReader PresetFile::reader() const {
    return [this](const TensorInfo& tensor, int64_t first, std::span<float> out) {
        const Type& type = offer_.type(static_cast<int>(tensor.type));
        worker_.ggml().decode(
            type, &gguf().data(tensor, type.size_of(tensor.elements))[type.size_of(first)], out);
    };
}

fs::path reference_file(const Subject& subject) {
    return subject.folder / "reference.f32";
}

Result not_offered() {
    return {.status = Status::absent,
            .detail = "llama.h names the preset, but llama_model_quantize does not offer it"};
}

bool keeps_files(const Subject& subject) {
    return subject.megaweights <= 16;
}

Logits decode_logits(Llama& llama, std::span<const Token> tokens, int first,
                     const std::vector<int>& batches) {
    const auto count = static_cast<int>(tokens.size());
    std::vector<float> values;
    size_t vocabulary = 1;
    for (int start = 0, turn = 0; start < count; ++turn) {
        const int size =
            std::min(batches.empty() ? count : batches[turn % batches.size()], count - start);
        llama.decode(tokens.subspan(start, size), start, first - start);
        for (int i = std::max(0, first - start); i < size; ++i) {
            const std::span<const float> row = llama.logits(i);
            vocabulary = row.size();
            values.insert(values.end(), row.begin(), row.end());
        }
        start += size;
    }
    return {vocabulary, std::move(values)};
}

double mean_kld(const Logits& reference, const Logits& logits) {
    if (!all_finite(reference.values()) || !all_finite(logits.values())) {
        return INFINITY;
    }
    double sum = 0;
    for (size_t i = 0; i < reference.rows(); ++i) {
        sum += score_token(reference.row(i), logits.row(i), 0).kld;
    }
    return sum / static_cast<double>(reference.rows());
}

bool all_finite(std::span<const float> values) {
    return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

Token top_token(std::span<const float> logits) {
    return static_cast<Token>(std::ranges::max_element(logits) - logits.begin());
}

std::string spell(Llama& llama, std::span<const Token> tokens) {
    std::string text;
    for (const Token token : tokens) {
        text += as_chars(llama.spell(token));
    }
    return text;
}

}  // namespace quantgate
