#include "harness/run/result_cache.h"

#include <fmt/ranges.h>

#include "harness/run/codec.h"
#include "harness/run/preset_file.h"

namespace quantgate {

ResultSlot::ResultSlot(const Rig& rig, const Case& planned, const Fields& protocol,
                       const Subject* subject, int threads)
    : cache_(&rig.cache) {
    const std::string& id = planned.task.id;
    const bool only_quantizes = family_of(id) == "quantizers";
    repeatable_ = only_quantizes || (rig.target.on_cpu() && family_of(id) != "search");
    const Fingerprints& code = rig.offer.fingerprints;
    std::string model;
    if (subject != nullptr) {
        model = fmt::format(
            "{} {} {} {} {} {} {} {}", file_key(rig.target, *subject, rig.offer, planned.file),
            subject->file_sha256(), subject->keep_logits, threads, subject->budget,
            subject->margins(planned.file), planned.chunks.first, planned.chunks.last);
    }
    key_ =
        cache_key({"result", id, only_quantizes ? code.quantizing : code.computing,
                   fmt::format("{} {}", protocol, rig.target.time_limit), model, planned.settings});
    if (subject != nullptr && subject->expected.contains(id) && planned.chunks.first == 0) {
        stopped_key_ = cache_key({key_, fmt::format("{}", subject->expected.at(id))});
    }
}

std::optional<Result> ResultSlot::find(bool resume) const {
    for (const std::string& key : {key_, stopped_key_}) {
        if (const auto bytes =
                !key.empty() && (repeatable_ || resume) ? cache_->get(key) : std::nullopt) {
            return decode<Result>(*bytes);
        }
    }
    return std::nullopt;
}

Task ResultSlot::storing(Task task) const {
    task.body = [slot = *this, body = task.body](Worker& worker) {
        std::string bytes = body(worker);
        if (const auto result = decode<Result>(bytes); result.status != Status::fault) {
            slot.cache_->put(
                result.metrics.contains("tokens_compared") ? slot.stopped_key_ : slot.key_, bytes);
        }
        return bytes;
    };
    return task;
}

}  // namespace quantgate
