#include "harness/checks/trials.h"

#include "harness/cache/cache.h"
#include "harness/checks/tiny_model.h"

namespace quantgate {

void Trials::note(const std::string& name, const std::function<std::string()>& use) {
    try {
        worker_.step(fmt::format("trying '{}'", name));
        contents_[name] = use();
    } catch (const BuildFailure& failure) {
        worker_.end_session();
        const Fault& fault = failure.fault;
        // Its last words say the most.
        const size_t last = fault.detail.rfind(" | ");
        contents_[name] =
            fmt::format("{}{}, {:.120}", kFails, fault.cause,
                        fault.detail.substr(last == std::string::npos ? 0 : last + 3));
    }
}

void Trials::add(const std::string& name, const std::function<Logits(std::string&)>& use,
                 Rounding rounding) {
    note(name, [&] {
        std::string words = "logits";
        if (Logits values = use(words); !values.values.empty()) {
            Random signs(0, name);
            const double spread =
                add_sums(std::move(values), name, signs,
                         rounding == Rounding::fine ? sums_.exact : sums_.flash, hash_);
            sums_.spread[name] = spread;
        }
        return words;
    });
}

std::string Trials::failure_of(const std::string& name) const {
    const std::string& text = contents_.at(name);
    return text.starts_with(kFails) ? text.substr(kFails.size()) : "";
}

Result Trials::finish(const std::string& inputs) {
    for (const auto& [name, text] : contents_) {
        // A failure's words have line numbers, which any edit moves.
        hash_.add(cache_key(name, text.starts_with(kFails) ? kFails : text));
    }
    return {.figures = sums_,
            .hashes = {{"inputs", inputs}, {"output", hash_.finish()}},
            .contents = contents_};
}

}  // namespace quantgate
