#include "harness/binaries/code_map.h"

#include <algorithm>
#include <cstring>

#include <fmt/ranges.h>

#include "base/sha256.h"
#include "harness/binaries/instructions.h"

namespace quantgate {
namespace {

using Use = CodeReference::Use;

struct Unaccounted : std::exception {};

struct MappedFunction {
    std::string name;    ///< Numbered, as several files may have a static function of one name.
    std::string family;  ///< The compiler moves unlikely blocks of `f` to `f.cold`.
    uint64_t size = 0;
    bool sized = true;  ///< The C runtime's are not, and count as part of the rest.
    Instructions code;
    std::string hash;
    std::set<uint64_t> enters;  ///< Functions that it jumps into, past their first instruction.
};

/// Data from one place that something points at to the next.
struct Piece {
    uint64_t named_size = 0;  ///< Unless 0, it is an object with a symbol.
    size_t number = 0;        ///< How many of those before it count in the rest.
};

std::string_view without_zeros(std::string_view bytes) {
    return bytes.substr(0, bytes.find_last_not_of('\0') + 1);
}

class CodeMapper {
  public:
    explicit CodeMapper(const LibraryLayout& layout) : layout_(layout) {
        find_functions();
        cut_data();
        find_private_data();
        size_t number = 0;
        for (auto& [address, piece] : pieces_) {
            piece.number = number;
            number += is_empty(address) ? 0 : 1;
        }
    }

    CodeMap map() {
        for (auto& [address, function] : functions_) {
            Sha256 hash;
            hash.add(fmt::format("{} {}\n", function.name, function.size)).add(function.code.bytes);
            for (const CodeReference& reference : function.code.references) {
                hash.add(describe(reference, address, function)).add("\n");
            }
            function.hash = hash.add(describe_handlers(address)).finish();
        }
        std::multimap<std::string, uint64_t> families;
        for (const auto& [address, function] : functions_) {
            families.emplace(function.family, address);
        }
        CodeMap made;
        Sha256 rest = hash_of_data();
        for (const auto& [address, function] : functions_) {
            const std::string hash = hash_with_parts(address, families);
            made.functions[address] = std::stoull(hash.substr(0, 16), nullptr, 16);
            rest.add(function.sized ? "" : hash);
        }
        for (const auto& [name, address] : layout_.exported) {
            // A C++ function is found only by code or a table that names it.
            if (!name.starts_with("_Z") || !functions_.contains(address)) {
                rest.add(fmt::format("{} {}\n", name, describe_place(address)));
            }
        }
        made.rest = rest.finish();
        return made;
    }

  private:
    [[nodiscard]] const LibraryLayout::Section* section_at(uint64_t address) const {
        const auto found = std::ranges::find_if(layout_.sections, [&](const auto& section) {
            return address - section.address < section.size;
        });
        return found == layout_.sections.end() ? nullptr : &*found;
    }

    [[nodiscard]] bool is_data(uint64_t address) const {
        const LibraryLayout::Section* section = section_at(address);
        return section != nullptr && !section->executable && !section->name.starts_with(".got");
    }

    /// No more than its section has.
    [[nodiscard]] std::string_view bytes_at(uint64_t address, uint64_t size) const {
        const LibraryLayout::Section* section = section_at(address);
        return section == nullptr || section->bytes.empty()
                   ? std::string_view()
                   : std::string_view(section->bytes).substr(address - section->address, size);
    }

    [[nodiscard]] Instructions instructions_at(uint64_t address, uint64_t size) const {
        if (auto code = read_instructions(bytes_at(address, size), address)) {
            return std::move(*code);
        }
        throw Unaccounted();
    }

    void find_functions() {
        for (const auto& [name, address, size, is_function] : layout_.symbols) {
            if (MappedFunction* known = is_function ? &functions_[address] : nullptr;
                known != nullptr && (known->name.empty() || name < known->name)) {
                *known = {name, name.substr(0, name.find(".cold")), size, size > 0};
            }
        }
        std::map<std::string, int> namesakes;
        for (auto& [address, function] : functions_) {
            const auto next = functions_.upper_bound(address);
            const uint64_t room = next == functions_.end() ? UINT32_MAX : next->first - address;
            if (function.size > room) {
                throw Unaccounted();
            }
            function.code = instructions_at(address, function.sized ? function.size : room);
            function.size = function.code.bytes.size();
            function.name += fmt::format("#{}", namesakes[function.name]++);
        }
    }

    void cut_data() {
        for (const auto& [name, address, size, is_function] : layout_.symbols) {
            if (!is_function && size > 0 && is_data(address)) {
                pieces_[address].named_size = std::max(size, pieces_[address].named_size);
            }
        }
        std::vector<uint64_t> cuts;
        for (const auto& [address, piece] : pieces_) {
            cuts.push_back(address + piece.named_size);
        }
        std::ranges::transform(layout_.sections, std::back_inserter(cuts),
                               &LibraryLayout::Section::address);
        for (const auto& [address, relocation] : layout_.relocations) {
            cuts.push_back(relocation.target.value_or(0));
        }
        for (const auto& [address, function] : functions_) {
            for (const CodeReference& reference : function.code.references) {
                cuts.push_back(reference.use == Use::pointer ? reference.target : 0);
            }
        }
        for (const uint64_t address : cuts) {
            if (is_data(address) && !is_named(address)) {
                pieces_.try_emplace(address);
            }
        }
    }

    [[nodiscard]] bool is_named(uint64_t address) const {
        const auto next = pieces_.upper_bound(address);
        return next != pieces_.begin() &&
               address - std::prev(next)->first < std::prev(next)->second.named_size;
    }

    /// A literal: the compiler's own constant, string or jump table.
    [[nodiscard]] bool is_literal(uint64_t address) const {
        return is_data(address) && !section_at(address)->writable && !is_named(address);
    }

    /// Of the piece that starts there.
    [[nodiscard]] uint64_t extent_of(uint64_t address) const {
        const LibraryLayout::Section& section = *section_at(address);
        const auto next = pieces_.upper_bound(address);
        return std::min(section.address + section.size,
                        next == pieces_.end() ? UINT64_MAX : next->first) -
               address;
    }

    /// Null outside any. A jump table may name a function's very end.
    [[nodiscard]] const std::pair<const uint64_t, MappedFunction>* function_at(
        uint64_t address) const {
        const auto next = functions_.upper_bound(address);
        return next != functions_.begin() &&
                       address - std::prev(next)->first <= std::prev(next)->second.size
                   ? &*std::prev(next)
                   : nullptr;
    }

    /// Where the entries lead, if the function has a jump table there.
    [[nodiscard]] std::vector<uint64_t> jump_table(uint64_t address,
                                                   const MappedFunction& user) const {
        std::vector<uint64_t> targets;
        std::string_view bytes = is_literal(address) ? bytes_at(address, extent_of(address)) : "";
        for (int32_t distance = 0; bytes.size() >= sizeof distance;
             bytes.remove_prefix(sizeof distance)) {
            std::memcpy(&distance, bytes.data(), sizeof distance);
            const auto* owner = function_at(address + distance);
            if (owner == nullptr || owner->second.family != user.family) {
                break;
            }
            targets.push_back(address + distance);
        }
        return targets;
    }

    /// The bytes of a literal from there to the next 0.
    [[nodiscard]] std::string_view string_at(uint64_t address) const {
        const std::string_view bytes = is_literal(address) ? bytes_at(address, UINT32_MAX) : "";
        return bytes.substr(0, bytes.find('\0'));
    }

    /// 0 unless it is surely a text, and no table that goes on after that.
    [[nodiscard]] size_t length_of_text(uint64_t address) const {
        const std::string_view text = string_at(address);
        const auto is_plain = [](char c) { return (c >= ' ' && c <= '~') || c == '\n'; };
        return text.size() >= 3 && std::ranges::all_of(text, is_plain) ? text.size() : 0;
    }

    /// A literal that an instruction reads by its address, a jump table or a text belongs to those
    /// that use it.
    void find_private_data() {
        const auto add = [&](uint64_t start, uint64_t count) {
            for (uint64_t i = 0; i < count && is_literal(start + i); ++i) {
                private_.insert(start + i);
            }
        };
        for (const auto& [address, function] : functions_) {
            for (const auto& [use, target, size] : function.code.references) {
                if (use == Use::access) {
                    add(target, size);
                } else if (use == Use::pointer) {
                    const size_t entries = jump_table(target, function).size();
                    add(target, entries > 0 ? sizeof(int32_t) * entries : length_of_text(target));
                }
            }
        }
    }

    /// With what lies at each place that it names, which is the type that a clause catches.
    [[nodiscard]] std::string describe_handlers(uint64_t function) const {
        const auto found = layout_.handlers.find(function);
        if (found == layout_.handlers.end()) {
            return "";
        }
        std::string bytes = found->second.bytes;
        std::string types;
        const uint64_t start = found->second.address;
        for (uint64_t at = (4 - start % 4) % 4; at + 4 <= bytes.size(); at += 4) {
            int32_t distance = 0;
            std::memcpy(&distance, &bytes[at], sizeof distance);
            if (const auto slot = layout_.relocations.find(start + at + distance);
                slot != layout_.relocations.end() && section_at(slot->first)->name == ".data") {
                types += describe(slot->second);
                std::fill_n(&bytes[at], sizeof distance, 0);
            }
        }
        return std::string(without_zeros(bytes)) + types;
    }

    /// A piece's bytes, with zeros for the addresses in them.
    [[nodiscard]] std::string content_of(uint64_t address) const {
        std::string bytes(bytes_at(address, extent_of(address)));
        for (auto in = layout_.relocations.lower_bound(address);
             in != layout_.relocations.lower_bound(address + bytes.size()); ++in) {
            const uint64_t at = in->first - address;
            std::fill_n(&bytes[at], std::min<uint64_t>(sizeof(uint64_t), bytes.size() - at), 0);
        }
        return bytes;
    }

    /// The stretches of a piece that belong to no function.
    [[nodiscard]] std::string shared_content_of(uint64_t address) const {
        const std::string bytes = content_of(address);
        std::string shared;
        for (size_t at = 0; at < bytes.size();) {
            const auto next = private_.lower_bound(address + at);
            const size_t end = std::min<uint64_t>(
                bytes.size(), next == private_.end() ? SIZE_MAX : *next - address);
            if (const auto stretch = without_zeros(std::string_view(bytes).substr(at, end - at));
                !stretch.empty()) {
                shared += fmt::format("{} {}", stretch.size(), stretch);
            }
            at = end + 1;
        }
        return shared;
    }

    [[nodiscard]] bool is_empty(uint64_t address) const {
        return pieces_.at(address).named_size == 0 && shared_content_of(address).empty() &&
               layout_.relocations.lower_bound(address) ==
                   layout_.relocations.lower_bound(address + extent_of(address));
    }

    [[nodiscard]] Sha256 hash_of_data() const {
        Sha256 hash;
        for (const auto& [address, piece] : pieces_) {
            if (is_empty(address)) {
                continue;
            }
            hash.add(fmt::format("{} {}\n", piece.named_size, shared_content_of(address)));
            for (auto in = layout_.relocations.lower_bound(address);
                 in != layout_.relocations.lower_bound(address + extent_of(address)); ++in) {
                hash.add(fmt::format("{} {}\n", in->first - address, describe(in->second)));
            }
        }
        return hash;
    }

    [[nodiscard]] std::string describe(const LibraryLayout::Relocation& relocation) const {
        return relocation.target ? describe_place(*relocation.target) : relocation.meaning;
    }

    /// What lies at an address, in words that hold wherever it lies.
    [[nodiscard]] std::string describe_place(uint64_t address) const {
        if (const auto* function = function_at(address)) {
            return fmt::format("{}+{}", function->second.name, address - function->first);
        }
        const LibraryLayout::Section* section = section_at(address);
        if (section == nullptr) {
            // The end of a section's last object.
            return section_at(address - 1) != nullptr ? "after " + describe_place(address - 1)
                                                      : fmt::format("address {}", address);
        }
        if (section->name.starts_with(".plt")) {
            return "through " + describe_place(slot_of_stub(address));
        }
        if (section->name.starts_with(".got") && layout_.relocations.contains(address)) {
            return "slot of " + describe(layout_.relocations.at(address));
        }
        if (!is_data(address)) {
            throw Unaccounted();
        }
        const auto& [start, piece] = *std::prev(pieces_.upper_bound(address));
        const std::string literal = is_literal(address) ? content_of(start) : "";
        return fmt::format("piece {}+{} {} {}", piece.number, address - start,
                           without_zeros(literal), string_at(address));
    }

    /// A stub is a jump through a slot, perhaps after a landing mark.
    [[nodiscard]] uint64_t slot_of_stub(uint64_t address) const {
        for (const uint64_t size : {6, 7, 10, 11}) {
            if (const auto stub = read_instructions(bytes_at(address, size), address);
                stub && !stub->references.empty() && stub->references.front().use == Use::access) {
                return stub->references.front().target;
            }
        }
        throw Unaccounted();
    }

    std::string describe(const CodeReference& reference, uint64_t address, MappedFunction& user) {
        const auto enter = [&](uint64_t target) {
            if (const auto* other = function_at(target);
                other != nullptr && other->first != address &&
                (other->first != target || reference.use == Use::access)) {
                user.enters.insert(other->first);
            }
            return describe_place(target);
        };
        if (reference.use == Use::access && reference.size > 0 && is_literal(reference.target)) {
            return std::string(bytes_at(reference.target, reference.size));
        }
        std::string table;
        if (reference.use == Use::pointer) {
            for (const uint64_t target : jump_table(reference.target, user)) {
                table += enter(target) + " ";
            }
        }
        return table.empty() ? enter(reference.target) : table;
    }

    /// With all the code that may run for it without passing a function's first instruction.
    [[nodiscard]] std::string hash_with_parts(
        uint64_t address, const std::multimap<std::string, uint64_t>& families) const {
        std::set<uint64_t> seen{address};
        std::set<std::string> hashes;
        for (std::vector<uint64_t> open{address}; !open.empty();) {
            const MappedFunction& part = functions_.at(open.back());
            open.pop_back();
            hashes.insert(part.hash);
            std::set<uint64_t> next = part.enters;
            for (auto [kin, end] = families.equal_range(part.family); kin != end; ++kin) {
                next.insert(kin->second);
            }
            std::ranges::copy_if(next, std::back_inserter(open),
                                 [&](uint64_t other) { return seen.insert(other).second; });
        }
        return sha256(fmt::format("{} {}", functions_.at(address).name, fmt::join(hashes, " ")));
    }

    const LibraryLayout& layout_;
    std::map<uint64_t, MappedFunction> functions_;
    std::map<uint64_t, Piece> pieces_;
    std::set<uint64_t> private_;
};

}  // namespace

std::optional<CodeMap> map_code(const LibraryLayout& layout) try {
    return std::ranges::any_of(layout.symbols, &LibraryLayout::Symbol::is_function)
               ? std::optional(CodeMapper(layout).map())
               : std::nullopt;
} catch (const Unaccounted&) {
    return std::nullopt;
}

}  // namespace quantgate
