/* All that the reader of Go knows of the processor: how a frame lies, which registers Go passes
 * arguments in, and what an instruction does. A port fills in this and go_decode(). */
#pragma once

#include "capture/target/architecture.h"

enum { GO_REGISTERS = REGISTER_PC };

/* In DWARF's numbers. The arguments after the third are those of runtime.selectgo. */
#ifdef __aarch64__
enum {
    GO_FIRST_ARGUMENT = 0,
    GO_SECOND_ARGUMENT = 1,
    GO_SEND_COUNT = 3,
    GO_RECEIVE_COUNT = 4,
    GO_MAY_BLOCK = 5,
    GO_CLOSURE = 26,
    GO_INSTRUCTION_UNIT = 4,
};
#else
enum {
    GO_FIRST_ARGUMENT = UNW_X86_64_RAX,
    GO_SECOND_ARGUMENT = UNW_X86_64_RBX,
    GO_SEND_COUNT = UNW_X86_64_RDI,
    GO_RECEIVE_COUNT = UNW_X86_64_RSI,
    GO_MAY_BLOCK = UNW_X86_64_R8,
    GO_CLOSURE = UNW_X86_64_RDX,
    GO_INSTRUCTION_UNIT = 1, /* in which the line table counts code */
};
#endif

static inline uint64_t go_return_slot(uint64_t sp, uint32_t frame_bytes)
{
    return HAS_LINK_REGISTER ? sp : sp + frame_bytes;
}

static inline uint64_t go_caller_sp(uint64_t sp, uint32_t frame_bytes)
{
    return sp + frame_bytes + (HAS_LINK_REGISTER ? 0 : WORD_BYTES);
}

/* A register or none, plus an offset; or the word at that address. */
struct go_operand {
    bool is_known, is_memory;
    int base; /* -1 for none */
    int64_t offset;
};

enum go_flow { FLOW_ON, FLOW_CALL, FLOW_JUMP, FLOW_BRANCH, FLOW_END };

/* It makes the registers in `spoiled` unknown, and copies `from` to `words` words at `to`. A call,
 * a jump or a branch leads to `from`. */
struct go_instruction {
    enum go_flow flow;
    struct go_operand from, to;
    int words;
    uint32_t spoiled;
};

/* Moves past one instruction. */
struct go_instruction go_decode(struct code *code);
