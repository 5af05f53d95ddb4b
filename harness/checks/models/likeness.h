#pragma once

// What the cases share that hold a file's outputs to those of the build's run of its reference.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "harness/checks/models/model_file.h"

namespace quantgate {

struct Pairing {
    ModelFile file;
    Settings settings;
    Settings of_reference;
};

/// What `work` gives, from the cache if it can. `key` has all that this depends on but the build.
template <typename Work> auto kept_for(const std::string& key, Workspace& space, Work work) {
    const Subject subject{Subject::Code::computing, key};
    if (const auto kept = space.reuse().get(subject, space.inherited)) {
        return wire::decode<std::invoke_result_t<Work>>(*kept);
    }
    auto made = work();
    space.reuse().put(subject, wire::encode(made), space.functions_run());
    return made;
}

/// The same with the reference loaded. Load the file afterwards.
template <typename Work>
auto from_reference(const Pairing& pair, const std::string& key, Workspace& space, Work work) {
    return kept_for(cache_key("reference's", key, pair.file.source, pair.of_reference), space, [&] {
        Llama llama = OpenModel({pair.file.source}, space).load(pair.of_reference);
        return work(llama);
    });
}

inline void add_tail_of_cosines(std::vector<double> cosines, Likeness& figures) {
    std::ranges::sort(cosines);
    figures.agreement["cosine_p01"] = cosines[cosines.size() / 100];
    figures.agreement["cosine_min"] = cosines.front();
}

/// Adds the mean of independent values to `figures`, and its standard error to `all`.
inline void add_mean(const std::string& name, const std::vector<double>& values, Metrics& figures,
                     Likeness& all) {
    const auto count = static_cast<double>(values.size());
    if (values.empty()) {
        return;
    }
    const double mean = figures[name] = std::reduce(values.begin(), values.end()) / count;
    double squares = 0;
    for (const double value : values) {
        squares += (value - mean) * (value - mean);
    }
    if (values.size() > 1) {
        all.error[name] = std::sqrt(squares / count / (count - 1));
    }
}

inline const Fault kNotFinite{"non-finite value", "it gives NaN or infinity"};

}  // namespace quantgate
