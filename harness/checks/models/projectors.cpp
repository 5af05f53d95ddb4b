#include "harness/checks/models/projectors.h"

#include <algorithm>

#include <Eigen/Core>

#include "harness/checks/models/tensors.h"
#include "model/images.h"

namespace quantgate {

protocol::EncodeImages::Reply see(const fs::path& projector, const Vision& vision, size_t images,
                                  Workspace& space) {
    std::vector<Image> all = test_images();
    all.resize(std::min(all.size(), images));
    // Only its vocabulary and sizes are used.
    Llama(space.worker)
        .load(vision.text_model.path(),
              {.context = 64, .threads = 1, .repack = false, .cpu_only = true});
    space.worker.step("encoding the images");
    return space.worker.call(protocol::EncodeImages{vision.library.path().string(),
                                                    projector.string(), all, space.threads});
}

Result perform(const ProjectorJob& job, Workspace& space) {
    const OpenModel file(job.file, space);
    Result result = measure_tensors(file, "", true, space);
    result.figures = Likeness{.others = columns_of(result.figures)};
    if (result.status != Status::ok) {
        return result;
    }
    const auto right = kept_for(cache_key("images", job.file.source, job.vision), space, [&] {
        return see(job.file.source.path(), job.vision, SIZE_MAX, space);
    });
    const auto own = see(file.gguf().paths().front(), job.vision, SIZE_MAX, space);
    const auto width = static_cast<Eigen::Index>(
        hyperparameter(Gguf(job.vision.text_model.path()), "embedding_length").value_or(1));
    std::vector<double> by_image;
    std::vector<double> by_token;
    Sha256 output;
    for (size_t i = 0; i < own.size(); ++i) {
        if (!all_finite(own[i]) || !all_finite(right[i]) || own[i].size() != right[i].size()) {
            result.fail(own[i].size() != right[i].size()
                            ? Fault{"wrong result", "an image gives another number of tokens"}
                            : kNotFinite);
            return result;
        }
        const auto vectors = [&](const std::vector<float>& values) -> Eigen::MatrixXd {
            return Eigen::MatrixXf::Map(values.data(), width, std::ssize(values) / width)
                .cast<double>()
                .colwise()
                .normalized();
        };
        const Eigen::RowVectorXd cosines =
            vectors(own[i]).cwiseProduct(vectors(right[i])).colwise().sum();
        by_token.insert(by_token.end(), cosines.begin(), cosines.end());
        result.chunks.push_back({.kld = std::max(0.0, 1 - by_image.emplace_back(cosines.mean()))});
        output.add(own[i]);
    }
    if (!std::isfinite(std::reduce(by_image.begin(), by_image.end()))) {
        result.chunks.clear();
        result.fail({"wrong result", "an embedding is all zeros"});
        return result;
    }
    auto& figures = result.edit<Likeness>();
    add_mean("cosine", by_image, figures.agreement, figures);
    add_tail_of_cosines(by_token, figures);
    result.hashes["output"] = output.finish();
    return result;
}

}  // namespace quantgate
