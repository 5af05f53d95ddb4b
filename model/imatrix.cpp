#include "model/imatrix.h"

#include <algorithm>
#include <cmath>

#include "model/cursor.h"
#include "model/sizes.h"

namespace quantgate {
namespace {

/// An expert that calibration never reached gets equal importance everywhere.
std::vector<float> means(std::vector<float> sums, const std::vector<float>& counts) {
    const size_t columns = sums.size() / counts.size();
    for (size_t i = 0; i < sums.size(); ++i) {
        const float count = counts[i / columns];
        sums[i] = count > 0 ? sums[i] / count : 1;
    }
    return sums;
}

Imatrix read_gguf(const fs::path& path) {
    constexpr std::string_view kSuffix = ".in_sum2";
    const Gguf file(path);
    Imatrix imatrix;
    for (const TensorInfo& sums : file.tensors()) {
        if (!sums.name.ends_with(kSuffix)) {
            continue;
        }
        const std::string name = sums.name.substr(0, sums.name.size() - kSuffix.size());
        const TensorInfo* counts = file.find(name + ".counts");
        if (counts == nullptr || sums.elements % counts->elements != 0) {
            throw Error("{} is damaged: {} has no matching counts", path.string(), name);
        }
        imatrix[name] = means(file.floats(sums), file.floats(*counts));
    }
    return imatrix;
}

Imatrix read_legacy(Cursor in) {
    Imatrix imatrix;
    for (auto left = in.read<uint32_t>(); left > 0; --left) {
        const std::string name(in.take(in.read<uint32_t>()));
        const auto calls = static_cast<float>(std::max(in.read<int32_t>(), 1));
        Cursor data{in.take(in.read<uint32_t>(), sizeof(float)), in.file};
        std::vector<float>& values = imatrix[name] = {};
        while (!data.rest.empty()) {
            values.push_back(data.read<float>() / calls);
        }
    }
    return imatrix;
}

}  // namespace

Imatrix read_imatrix(const fs::path& path) {
    const MappedFile file(path);
    refuse_placeholders(file.bytes(), path.string());
    Imatrix imatrix = file.bytes().starts_with("GGUF") ? read_gguf(path)
                                                       : read_legacy({file.bytes(), path.string()});
    if (imatrix.empty()) {
        throw Error("{} is not an imatrix: it has no entries", path.string());
    }
    for (const auto& [name, values] : imatrix) {
        if (!std::ranges::all_of(values, [](float v) { return std::isfinite(v) && v >= 0; })) {
            throw Error("{} has a negative or non-finite value for {}", path.string(), name);
        }
    }
    return imatrix;
}

std::string serialize(const Imatrix& imatrix) {
    std::string out;
    const auto put = [&](size_t number) {
        out += as_chars(std::array{static_cast<int32_t>(number)});
    };
    put(imatrix.size());
    for (const auto& [name, values] : imatrix) {
        put(name.size());
        out += name;
        put(1);  // calls: the values are means already
        put(values.size());
        out += as_chars(values);
    }
    return out;
}

std::vector<std::string> drop_strays(Imatrix& imatrix, const Gguf& model) {
    std::vector<std::string> strays;
    for (const auto& [name, values] : imatrix) {
        strays.insert(strays.end(), model.find(name) == nullptr ? 1 : 0, name);
    }
    if (strays.size() == imatrix.size() ||
        strays.size() > std::max<size_t>(1, imatrix.size() / 10)) {
        return {};
    }
    std::ranges::for_each(strays, [&](const std::string& name) { imatrix.erase(name); });
    return strays;
}

void fill_prediction_layers(Imatrix& imatrix, const Gguf& model) {
    for (const TensorInfo& tensor : model.tensors()) {
        if (tensor.shape[1] > 1 && is_for_prediction(model, tensor)) {
            imatrix.try_emplace(tensor.name, tensor.shape[0] * tensor.shape[2], 1.0F);
        }
    }
}

std::string misfit(const Imatrix& imatrix, const Gguf& model) {
    for (const auto& [name, values] : imatrix) {
        const TensorInfo* tensor = model.find(name);
        if (tensor == nullptr) {
            return fmt::format("the model has no tensor {}", name);
        }
        if (const int64_t needed = tensor->shape[0] * tensor->shape[2];
            needed != std::ssize(values)) {
            return fmt::format("{} needs {} values, not {}", name, needed, values.size());
        }
    }
    return "";
}

std::vector<std::string> uncalibrated(const Imatrix& imatrix, const Gguf& model) {
    std::vector<std::string> found;
    for (const TensorInfo& tensor : model.tensors()) {
        // llama.cpp quantizes no vectors, routers or convolutions.
        if (!tensor.name.starts_with("blk.") || !tensor.name.ends_with(".weight") ||
            tensor.shape[0] < 32 || tensor.shape[1] == 1 || tensor.is_integer() ||
            is_for_prediction(model, tensor) || tensor.name.find("_inp") != std::string::npos) {
            continue;
        }
        const auto entry = imatrix.find(tensor.name);
        std::vector<std::string> experts;
        for (int64_t i = 0; entry != imatrix.end() && i < tensor.shape[2]; ++i) {
            // Both formats fill an expert that was never reached with ones, or leave it at zero.
            const auto [least, most] = std::ranges::minmax(
                std::span(entry->second).subspan(i * tensor.shape[0], tensor.shape[0]));
            if (least == most) {
                experts.push_back(std::to_string(i));
            }
        }
        if (entry == imatrix.end() || std::ssize(experts) == tensor.shape[2]) {
            found.push_back(tensor.name);
        } else if (!experts.empty()) {
            found.push_back(fmt::format("{} (experts {})", tensor.name, first_few(experts, 16)));
        }
    }
    return found;
}

void ImatrixAccumulator::observe(const Product& product) {
    const std::span<const float> row = product.input;
    Sums& sums = sums_[std::string(product.tensor)];
    sums.squares.resize(product.experts * row.size());
    sums.counts.resize(product.experts);
    ++sums.counts.at(product.expert);
    for (size_t i = 0; i < row.size(); ++i) {
        sums.squares[product.expert * row.size() + i] += row[i] * row[i];
    }
}

Imatrix ImatrixAccumulator::finish() const {
    Imatrix imatrix;
    for (const auto& [name, sums] : sums_) {
        imatrix[name] = means(sums.squares, sums.counts);
    }
    return imatrix;
}

}  // namespace quantgate
