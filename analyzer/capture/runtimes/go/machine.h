/* All that the reader of Go knows of the processor: how a frame lies, which registers Go passes
 * arguments in, and what an instruction does. A port fills in this and machine.c. */
#pragma once

#include "capture/target/x86_64.h"

/* In DWARF's numbers. The arguments after the third are those of runtime.selectgo. */
enum {
    GO_REGISTERS = 16,
    GO_FIRST_ARGUMENT = UNW_X86_64_RAX,
    GO_SECOND_ARGUMENT = UNW_X86_64_RBX,
    GO_SEND_COUNT = UNW_X86_64_RDI,
    GO_RECEIVE_COUNT = UNW_X86_64_RSI,
    GO_MAY_BLOCK = UNW_X86_64_R8,
    GO_CLOSURE = UNW_X86_64_RDX,
    GO_INSTRUCTION_UNIT = 1, /* in which the line table counts code */
};

static inline uint64_t go_return_slot(uint64_t sp, uint32_t frame_bytes)
{
    return sp + frame_bytes;
}

static inline uint64_t go_caller_sp(uint64_t sp, uint32_t frame_bytes)
{
    return sp + frame_bytes + WORD_BYTES;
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
