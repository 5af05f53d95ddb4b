#include "harness/record/case_id.h"

#include <algorithm>

#include "base/text.h"

namespace quantgate {

CaseId::CaseId(Family family, const std::string& subject, const std::string& name)
    : CaseId(CaseId(name_of(family)) / subject / name) {}

CaseId::CaseId(std::string text) : text_(std::move(text)) {
    std::string_view rest = text_;
    const auto take = [&rest] {
        const std::string_view field = rest.substr(0, rest.find('/'));
        rest.remove_prefix(std::min(field.size() + 1, rest.size()));
        return field;
    };
    const auto* entry = std::ranges::find(kFamilies, take(), &FamilyEntry::name);
    family_ = entry != kFamilies.end() ? entry->family : Family::none;
    const std::string_view subject = take();
    subject_ = subject.substr(0, std::min(subject.find(kCacheCell), subject.find(kImatrixCell)));
    setting_ = subject.substr(subject_.size());
    name_ = take();
    part_ = rest;
}

CaseId CaseId::scope() const {
    return family_ == Family::none     ? *this
           : family_ == Family::models ? CaseId("models/" + subject_ + setting_)
                                       : CaseId(name_of(family_));
}

std::string CaseId::within_scope() const {
    return text_.substr(std::min(text_.size(), scope().str().size() + 1));
}

CaseId CaseId::in_plain_setting() const {
    return setting_.empty() ? *this : CaseId(family_, subject_, name_) / part_;
}

CaseId CaseId::operator/(const std::string& more) const {
    return more.empty() ? *this : CaseId(text_ + "/" + more);
}

CaseId CaseId::timed(const std::string& work) const {
    return CaseId(Family::speed, subject_ + setting_, name_) / work;
}

CaseId CaseId::on_cpu(const std::string& cpu) const {
    CaseId id = *this;
    id.text_ += "@" + (id.cpu_ = cpu);
    return id;
}

std::string group_of(const CaseId& id, const std::string& type) {
    return fmt::format("{}/{}", name_of(id.family()), lower(type));
}

}  // namespace quantgate
