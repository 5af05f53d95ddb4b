#include "harness/checks/sessions/loading.h"

#include <Eigen/Core>

#include "base/text.h"
#include "harness/checks/models/model_file.h"
#include "harness/checks/tiny_model.h"

namespace quantgate {
namespace {

constexpr int kRank = 8;
constexpr float kAlpha = 12;
constexpr float kAdapterScale = 0.75F;

/// Gathers how far each way's logits are from the expected ones.
class Ways {
  public:
    Ways(const SessionSetting& setting, Worker& worker) : bound_(setting.bound), worker_(worker) {}

    /// Of the loaded model.
    Logits logits() {
        Random random(0, "tokens");
        return Llama(worker_).logits_of(random_tokens(random, 40), 0, {37, 1});
    }

    void hold(const char* way, const Logits& expected) {
        worker_.step(fmt::format("decoding {}", way));
        const Logits own = logits();
        const double gap = disagreement(expected, own);
        if (!(gap <= bound_)) {
            result_.add_fault(count_, {"wrong result",
                                       fmt::format("{}, logits are off by {:.3g} of their spread; "
                                                   "the bound is {}",
                                                   way, gap, bound_)});
        }
        used_ = std::max(used_, gap / bound_);
        hash_.add(own.values);
        ++count_;
    }

    Result finish() {
        if (result_.status == Status::ok) {
            result_.figures = SweepCounts{.calls = count_, .tolerance_used = used_};
            result_.hashes = {{"output", hash_.finish()}};
        }
        return result_;
    }

  private:
    double bound_;
    Worker& worker_;
    Result result_;
    Sha256 hash_;
    int count_ = 0;
    double used_ = 0;
};

std::vector<int64_t> shape_of(const TensorInfo& tensor) {
    return {tensor.shape.begin(), tensor.shape.end()};
}

/// Adds the adapter's product to the weights, and returns its two factors.
std::vector<GgufTensor> adapt(const TensorInfo& tensor, std::vector<float>& weights) {
    const int64_t in = tensor.shape[0];
    const int64_t out = tensor.shape[1];
    const int64_t experts = tensor.shape[2];
    Random random(1, tensor.name);
    const auto factor = [&](int64_t count) {
        std::vector<float> values(kRank * count * experts);
        std::ranges::generate(values, [&] { return random.bell() / 10; });
        return values;
    };
    const std::vector<float> a = factor(in);
    const std::vector<float> b = factor(out);
    using Matrix = Eigen::Map<const Eigen::MatrixXf>;
    // An embedding is looked up, so its factors change places, and one is turned over.
    const bool looked_up = tensor.name == "token_embd.weight";
    for (int64_t expert = 0; expert < experts && !weights.empty(); ++expert) {
        const float* own = &a[expert * kRank * in];
        const Eigen::MatrixXf down = looked_up ? Eigen::MatrixXf(Matrix(own, kRank, in).transpose())
                                               : Matrix(own, in, kRank);
        Eigen::Map<Eigen::MatrixXf>(&weights[expert * in * out], in, out) +=
            kAdapterScale * kAlpha / kRank *
            down.lazyProduct(Matrix(&b[expert * kRank * out], kRank, out));
    }
    const std::string& name = tensor.name;
    if (looked_up) {
        return {tensor_of(name + ".lora_a", {kRank, out}, b),
                tensor_of(name + ".lora_b", {kRank, in}, a)};
    }
    return {tensor_of(name + ".lora_a", {in, kRank, experts}, a),
            tensor_of(name + ".lora_b", {kRank, out, experts}, b)};
}

/// Writes an adapter of those tensors of the model, and adds its products to any `weights` that are
/// given.
void write_adapter(const fs::path& path, const Gguf& model,
                   std::map<std::string, std::vector<float>>& weights) {
    std::vector<GgufTensor> factors;
    for (auto& [name, values] : weights) {
        std::ranges::move(adapt(*model.find(name), values), std::back_inserter(factors));
    }
    write_gguf(path,
               {{"general.architecture", model.text("general.architecture")},
                {"general.type", "adapter"},
                {"adapter.type", "lora"},
                {"adapter.lora.alpha", kAlpha}},
               factors);
}

}  // namespace

void write_whole_adapter(const fs::path& path, const Gguf& model) {
    std::map<std::string, std::vector<float>> adapted;
    for (const TensorInfo& tensor : model.tensors()) {
        if (tensor.name.ends_with(".weight") && tensor.shape[0] >= 32 && tensor.shape[1] >= 32 &&
            // Its graphs look this up with no regard to adapters.
            tensor.name != "per_layer_token_embd.weight" &&
            // llama.cpp cannot adapt an embedding that is also the output matrix.
            (tensor.name != "token_embd.weight" || model.find("output.weight") != nullptr)) {
            adapted[tensor.name];
        }
    }
    write_adapter(path, model, adapted);
}

Result perform(const LoadingJob& job, Workspace& space) {
    const ServedModel model(job.serving, space);
    const auto& [file, usual, bound, state_flags] = model.setting();
    Llama llama(space.worker);
    Ways ways(model.setting(), space.worker);
    llama.load(file, usual);
    const Logits expected = ways.logits();

    Settings settings = usual;
    settings.reading = FileReading::direct;
    llama.load(file, settings);
    ways.hold("with direct I/O", expected);
    settings.reading = FileReading::buffered;
    llama.load(file, settings);
    ways.hold("without mmap", expected);

    const Gguf whole(file);
    std::vector<GgufTensor> tensors;
    for (const TensorInfo& tensor : whole.tensors()) {
        const std::string_view data =
            whole.data(tensor, space.build.type(tensor).size_of(tensor.elements));
        tensors.push_back({tensor.name, tensor.type, shape_of(tensor), {data.begin(), data.end()}});
    }
    const fs::path first =
        write_parts(model.folder() / "split", 3,
                    metadata_for(job.serving.architecture, job.serving.model.keys), tensors);
    llama.load(first, usual);
    ways.hold("from three parts", expected);
    llama.load(first, settings);
    ways.hold("from three parts without mmap", expected);

    if (!space.target.on_cpu()) {
        settings = usual;
        settings.device_layers = 2;  // the output counts as one
        llama.load(file, settings);
        ways.hold("with one layer on the device", expected);
    }
    return ways.finish();
}

Result perform(const AdapterJob& job, Workspace& space) {
    const ServedModel model(job.serving, space);
    const Gguf base(model.setting().file);
    std::map<std::string, std::vector<float>> adapted;
    std::map<std::string, std::vector<float>> others;
    for (const TensorInfo& tensor : base.tensors()) {
        const bool chosen =
            std::ranges::count(job.adapted, replace_all(tensor.role(), ".weight", "")) > 0;
        std::vector<float>& weights = (chosen ? adapted : others)[tensor.name];
        weights.resize(tensor.elements);
        build_reader(base, space.worker, space.build)(tensor, 0, weights);
    }
    write_adapter(model.folder() / "adapter.gguf", base, adapted);
    adapted.merge(others);
    std::vector<GgufTensor> merged;
    for (const TensorInfo& tensor : base.tensors()) {
        merged.push_back(tensor_of(tensor.name, shape_of(tensor), adapted.at(tensor.name)));
    }
    write_gguf(model.folder() / "merged.gguf",
               metadata_for(job.serving.architecture, job.serving.model.keys), merged);

    Llama llama(space.worker);
    Ways ways(model.setting(), space.worker);
    llama.load(model.folder() / "merged.gguf", model.setting().settings);
    const Logits with_it = ways.logits();
    llama.load(model.setting().file, model.setting().settings);
    const Logits without_it = ways.logits();
    space.worker.step("loading the adapter");
    space.worker.call(
        protocol::SetAdapter{(model.folder() / "adapter.gguf").string(), kAdapterScale});
    ways.hold("with the adapter", with_it);
    space.worker.call(protocol::SetAdapter());
    ways.hold("once the adapter is removed", without_it);
    return ways.finish();
}

}  // namespace quantgate
