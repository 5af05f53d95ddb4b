#pragma once

#include <array>
#include <string_view>

/// The kinds of check that a suite switches on by name, in the order in which they run, each with
/// the library that it needs. harness/checks/ has a function plan_NAME for each.
#define QUANTGATE_FAMILIES(ENTRY) \
    ENTRY(quantizers, ggml)       \
    ENTRY(kernels, ggml)          \
    ENTRY(operations, ggml)       \
    ENTRY(files, llama)           \
    ENTRY(architectures, llama)   \
    ENTRY(graphs, llama)          \
    ENTRY(sessions, llama)        \
    ENTRY(vocabularies, llama)    \
    ENTRY(tools, llama)           \
    ENTRY(search, ggml)

namespace quantgate {

/// The first part of a case's id, and the table that stores the case.
enum class Family {
#define QUANTGATE_ENTRY(name, needs) name,
    QUANTGATE_FAMILIES(QUANTGATE_ENTRY) models,
#undef QUANTGATE_ENTRY
    speed,
    none  ///< Of a text that is no case's id.
};

struct FamilyEntry {
    enum Library { ggml, llama };
    Family family;
    const char* name;
    Library needs;
};

constexpr std::array kFamilies = {
#define QUANTGATE_ENTRY(name, needs) FamilyEntry{Family::name, #name, FamilyEntry::needs},
    QUANTGATE_FAMILIES(QUANTGATE_ENTRY) QUANTGATE_ENTRY(models, llama) QUANTGATE_ENTRY(speed, llama)
#undef QUANTGATE_ENTRY
};

inline const char* name_of(Family family) {
    return kFamilies.at(static_cast<size_t>(family)).name;
}

inline bool needs_llama(Family family) {
    return kFamilies.at(static_cast<size_t>(family)).needs == FamilyEntry::llama;
}

}  // namespace quantgate
