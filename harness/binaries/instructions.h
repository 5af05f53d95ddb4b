#pragma once

// Where x86-64 code refers to other places of its library.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace quantgate {

struct CodeReference {
    enum class Use { branch, pointer, access };

    Use use = Use::branch;
    uint64_t target = 0;
    uint64_t size = 0;  ///< The bytes that an access reads or writes.
};

struct Instructions {
    std::string bytes;  ///< With zeros for the distance of each reference.
    std::vector<CodeReference> references;
};

/// False if quantgate was built without Zydis.
bool can_read_instructions();

/// Of code that lies at that address. Nothing unless all of it is instructions.
std::optional<Instructions> read_instructions(std::string_view code, uint64_t address);

}  // namespace quantgate
