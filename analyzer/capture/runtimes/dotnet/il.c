#include "capture/runtimes/dotnet/il.h"

#include "base/macros.h"

#include <string.h>

enum {
    CALL = 0x28,
    FIRST_SHORT_BRANCH = 0x2b,
    FIRST_BRANCH = 0x38,
    SWITCH = 0x45,
    CALL_VIRTUAL = 0x6f,
    LOAD_FIELD = 0x7b,
    LOAD_STATIC_FIELD = 0x7e,
    LEAVE = 0xdd,
    SHORT_LEAVE = 0xde,
    TWO_BYTES = 0xfe,
};

/* The runs of opcodes that have an operand (ECMA-335, III.1.2.1). */
static const struct {
    uint16_t first, last;
    uint8_t bytes;
} OPERANDS[] = {
    {0x0e, 0x13, 1},     {0x1f, 0x1f, 1},     {0x20, 0x20, 4},     {0x21, 0x21, 8},
    {0x22, 0x22, 4},     {0x23, 0x23, 8},     {0x27, 0x29, 4},     {0x2b, 0x37, 1},
    {0x38, 0x45, 4},     {0x6f, 0x75, 4},     {0x79, 0x79, 4},     {0x7b, 0x81, 4},
    {0x8c, 0x8d, 4},     {0x8f, 0x8f, 4},     {0xa3, 0xa5, 4},     {0xc2, 0xc2, 4},
    {0xc6, 0xc6, 4},     {0xd0, 0xd0, 4},     {0xdd, 0xdd, 4},     {0xde, 0xde, 1},
    {0xfe06, 0xfe07, 4}, {0xfe09, 0xfe0e, 2}, {0xfe12, 0xfe12, 1}, {0xfe15, 0xfe16, 4},
    {0xfe19, 0xfe19, 1}, {0xfe1c, 0xfe1c, 4},
};

static size_t operand_bytes(uint64_t opcode)
{
    FOR_EACH(run, OPERANDS, COUNT_OF(OPERANDS))
        if (opcode >= run->first && opcode <= run->last)
            return run->bytes;
    return 0;
}

struct instruction {
    uint32_t offset, end, opcode, operand;
};

/* Moves on to the next. False at the end. */
static bool next_instruction(struct cursor il, struct instruction *instruction)
{
    struct cursor rest = cursor_from(il, instruction->end);
    uint32_t opcode = cursor_number(&rest, 1);
    if (opcode == TWO_BYTES)
        opcode = opcode << NBBY | cursor_number(&rest, 1);
    uint32_t operand = cursor_number(&rest, operand_bytes(opcode));
    if (opcode == SWITCH)
        cursor_take(&rest, operand * sizeof(uint32_t));
    *instruction = (struct instruction){instruction->end, il.left - rest.left, opcode, operand};
    return !rest.failed;
}

bool il_next_call(const struct metadata *metadata, struct cursor il, struct il_call *call)
{
    for (struct instruction at = {.end = call->end}; next_instruction(il, &at);) {
        if (at.opcode != CALL && at.opcode != CALL_VIRTUAL)
            continue;
        uint32_t method = token_table(at.operand) == TABLE_METHOD_SPEC
                              ? metadata_cell(metadata, at.operand, METHOD_SPEC_METHOD)
                              : at.operand;
        *call = (struct il_call){at.offset, at.end, method};
        return true;
    }
    return false;
}

static bool is_method_of(const char *method, const char *type)
{
    size_t length = strlen(type);
    return length && strncmp(method, type, length) == 0 && method[length] == '.';
}

uint32_t il_receiver(struct arena *arena, const struct metadata *metadata, struct cursor il,
                     struct il_call call)
{
    enum { NEARBY_BYTES = 256 }; /* of the code of its arguments */
    const char *method = method_name(arena, metadata, call.method), *type = "";
    uint32_t field = 0;
    for (struct instruction at = {0}; next_instruction(il, &at) && at.offset < call.offset;) {
        if (at.offset + NEARBY_BYTES < call.offset)
            continue;
        bool loads = at.opcode == LOAD_FIELD || at.opcode == LOAD_STATIC_FIELD;
        const char *loaded = loads ? field_class_name(arena, metadata, at.operand) : "";
        if (is_method_of(method, loaded)) {
            field = at.operand;
            type = loaded;
        } else if (at.opcode == CALL_VIRTUAL &&
                   is_method_of(method_name(arena, metadata, at.operand), type)) {
            field = 0;
        }
    }
    return field;
}

bool il_is_in_loop(struct cursor il, uint32_t offset)
{
    for (struct instruction at = {.end = offset}; next_instruction(il, &at);) {
        int64_t distance = 0;
        if ((at.opcode >= FIRST_SHORT_BRANCH && at.opcode < FIRST_BRANCH) ||
            at.opcode == SHORT_LEAVE)
            distance = at.operand > INT8_MAX ? (int64_t)at.operand - UINT8_MAX - 1 : 0;
        else if ((at.opcode >= FIRST_BRANCH && at.opcode < SWITCH) || at.opcode == LEAVE)
            distance = (int32_t)at.operand;
        if (at.end + distance <= offset)
            return true;
    }
    return false;
}
