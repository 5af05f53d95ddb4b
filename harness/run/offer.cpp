#include "harness/run/offer.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "harness/run/codec.h"
#include "harness/worker/pool.h"

namespace quantgate {
namespace {

std::string ask(const Target& target, const std::function<std::string(Worker&)>& question) {
    const Isolated answer =
        run_tasks(target, {{.id = "the build", .body = question}}, 1, "loading").front();
    if (answer.fault) {
        throw Error("the build {} does not start on this machine: {}", target.build.root.string(),
                    answer.fault->detail);
    }
    return answer.payload;
}

}  // namespace

std::vector<Type> Offer::relatives(const std::string& name) const {
    const auto stem = [](const std::string& text) { return lower(text.substr(0, text.find('_'))); };
    std::vector<Type> found;
    std::ranges::copy_if(types, std::back_inserter(found),
                         [&](const Type& t) { return stem(t.name()) == stem(name); });
    return found;
}

std::vector<std::string> Offer::names() const {
    std::vector<std::string> all;
    std::ranges::transform(presets, std::back_inserter(all),
                           [](const auto& entry) { return entry.first; });
    std::ranges::transform(types, std::back_inserter(all), &Type::name);
    return all;
}

const Type& Offer::type(int id) const {
    const auto found = std::ranges::find(types, id, &Type::id);
    if (found == types.end()) {
        throw Error("the build cannot decode tensors of type {}", id);
    }
    return *found;
}

const Type& Offer::type(const std::string& name) const {
    std::vector<std::string> known;
    for (const Type& candidate : types) {
        if (lower(known.emplace_back(candidate.name())) == lower(name)) {
            return candidate;
        }
    }
    throw Error("the build has no type '{}'{}", name, suggestion(name, known));
}

std::string Offer::preset(const std::string& name) const {
    std::vector<std::string> known;
    for (const auto& [candidate, id] : presets) {
        if (lower(known.emplace_back(candidate)) == lower(name)) {
            return candidate;
        }
    }
    throw Error("the build has no preset '{}'{}", name, suggestion(name, known));
}

Offer discover(const Target& target) {
    return decode<Offer>(ask(target, [](Worker& worker) {
        Offer offer{.fingerprints = take_fingerprints(worker)};
        std::ranges::copy(worker.ggml().types(), std::back_inserter(offer.types));
        for (const auto& [name, id] : worker.start().llama().presets()) {
            offer.presets[name] = id;
        }
        return encode(offer);
    }));
}

std::vector<Device> list_devices(Target target) {
    target.device = "any";
    target.cpu_library.clear();
    return parse_devices(ask(target, [](Worker& worker) { return worker.start_backends(); }));
}

}  // namespace quantgate
