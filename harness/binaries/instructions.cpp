#include "harness/binaries/instructions.h"

#include <algorithm>
#include <array>
#include <span>

#ifdef QUANTGATE_ZYDIS
#include <Zydis/Zydis.h>
#endif

namespace quantgate {

#ifdef QUANTGATE_ZYDIS

bool can_read_instructions() {
    return true;
}

std::optional<Instructions> read_instructions(std::string_view code, uint64_t address) {
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    Instructions found{std::string(code)};
    ZydisDecodedInstruction one;
    for (size_t at = 0; at < code.size(); at += one.length) {
        ZydisDecoderContext context;
        if (ZYAN_FAILED(ZydisDecoderDecodeInstruction(&decoder, &context, &code[at],
                                                      code.size() - at, &one))) {
            return std::nullopt;
        }
        if ((one.attributes & ZYDIS_ATTRIB_IS_RELATIVE) == 0) {
            continue;
        }
        std::array<ZydisDecodedOperand, ZYDIS_MAX_OPERAND_COUNT> operands{};
        ZydisDecoderDecodeOperands(&decoder, &context, &one, operands.data(), one.operand_count);
        const uint64_t next = address + at + one.length;
        for (const auto& operand : std::span(operands).first(one.operand_count_visible)) {
            if (operand.type == ZYDIS_OPERAND_TYPE_MEMORY &&
                operand.mem.base == ZYDIS_REGISTER_RIP) {
                found.references.push_back({one.mnemonic == ZYDIS_MNEMONIC_LEA
                                                ? CodeReference::Use::pointer
                                                : CodeReference::Use::access,
                                            next + operand.mem.disp.value, operand.size / 8U});
                std::fill_n(&found.bytes[at + one.raw.disp.offset], one.raw.disp.size / 8, 0);
            } else if (operand.type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
                       operand.imm.is_relative != 0) {
                found.references.push_back(
                    {CodeReference::Use::branch, next + operand.imm.value.s});
                std::fill_n(&found.bytes[at + one.raw.imm[0].offset], one.raw.imm[0].size / 8, 0);
            }
        }
    }
    return found;
}

#else

bool can_read_instructions() {
    return false;
}

std::optional<Instructions> read_instructions(std::string_view /*code*/, uint64_t /*address*/) {
    return std::nullopt;
}

#endif

}  // namespace quantgate
