/* Only what Go's compiler uses to move pointers about, and to set small counts. */
#ifdef __aarch64__

#include "capture/runtimes/go/machine.h"

#include "base/macros.h"

enum { ZERO_REGISTER = 31, HALF = GO_INSTRUCTION_UNIT / 2 };

static uint32_t field(uint32_t word, int lowest, int bits)
{
    return word >> lowest & ((1U << bits) - 1);
}

static int64_t signed_field(uint32_t word, int lowest, int bits)
{
    return (int32_t)(word << (32 - lowest - bits)) >> (32 - bits);
}

static struct go_operand sum(int base, int64_t offset)
{
    return (struct go_operand){true, false, base, offset};
}

/* Where the number 31 means zero, not the stack pointer. */
static struct go_operand data_register(uint32_t number)
{
    return sum(number == ZERO_REGISTER ? -1 : (int)number, 0);
}

static struct go_instruction move(struct go_operand to, struct go_operand from)
{
    return (struct go_instruction){FLOW_ON, from, to, .words = to.base >= 0};
}

static struct go_instruction spoil(uint32_t number)
{
    return (struct go_instruction){FLOW_ON, .spoiled = number == ZERO_REGISTER ? 0 : 1U << number};
}

static struct go_instruction transfer(uint32_t word, uint32_t number, int64_t offset)
{
    struct go_operand memory = {true, true, (int)field(word, 5, 5), offset};
    return field(word, 22, 1) ? move(data_register(number), memory)
                              : move(memory, data_register(number));
}

/* One that does two things is taken in two halves. */
static struct go_instruction decode_access(uint32_t word, bool is_second, bool *has_second)
{
    uint32_t first = field(word, 0, 5), base = field(word, 5, 5);
    if ((word & 0xff800000) == 0xf9000000) /* ldr, str */
        return transfer(word, first, (int64_t)field(word, 10, 12) * WORD_BYTES);
    if ((word & 0xff800000) == 0xa9000000) { /* ldp, stp: a load into the base goes last */
        int which = is_second != (first == base);
        *has_second = true;
        return transfer(word, field(word, which * 10, 5),
                        (signed_field(word, 15, 7) + which) * WORD_BYTES);
    }
    if ((word & 0xffa00000) == 0xf8000000) { /* unscaled; may move the base, before or after */
        int64_t offset = signed_field(word, 12, 9);
        *has_second = field(word, 10, 1);
        return is_second ? move(sum((int)base, 0), sum((int)base, offset))
                         : transfer(word, first, field(word, 10, 2) == 1 ? 0 : offset);
    }
    if ((word & 0x3fc00000) == 0x08000000 || (word & 0x3fa00000) == 0x08a00000) /* stxr, cas */
        return spoil(field(word, 16, 5));
    bool is_atomic = (word & 0x3f200c00) == 0x38200000, is_vector = field(word, 26, 1);
    return spoil(!is_vector && (is_atomic || field(word, 22, 2)) ? first : ZERO_REGISTER);
}

static struct go_instruction decode_arithmetic(uint32_t word, uint64_t address)
{
    uint32_t to = field(word, 0, 5);
    if ((word & 0x9f000000) == 0x90000000) { /* adrp */
        int64_t pages = signed_field(word, 5, 19) * 4 + field(word, 29, 2);
        return move(data_register(to), sum(-1, ((int64_t)(address >> 12) + pages) * 4096));
    }
    if ((word & 0xbf800000) == 0x91000000) { /* add, sub */
        int64_t amount = (int64_t)field(word, 10, 12) << 12 * field(word, 22, 1);
        return move(sum((int)to, 0),
                    sum((int)field(word, 5, 5), field(word, 30, 1) ? -amount : amount));
    }
    if ((word & 0x7fe0ffe0) == 0x2a0003e0) /* mov */
        return move(data_register(to), data_register(field(word, 16, 5)));
    if ((word & 0x3fe00000) == 0x12800000) { /* movz, movn */
        int64_t value = field(word, 5, 16);
        return move(data_register(to), sum(-1, field(word, 30, 1) ? value : ~value));
    }
    if ((word & 0xffc003e0) == 0xb24003e0) { /* orr with zero, of a rotated run of ones */
        uint64_t ones = (UINT64_C(2) << field(word, 10, 6)) - 1, turn = field(word, 16, 6);
        return move(sum((int)to, 0), sum(-1, (int64_t)(ones >> turn | ones << (-turn & 63))));
    }
    return spoil(to);
}

static struct go_instruction decode_branch(uint32_t word, struct code code)
{
    struct code again = code;
    struct call_operand call;
    if (take_call(&again, &call))
        return (struct go_instruction){FLOW_CALL, sum(call.base, call.offset),
                                       .spoiled = ~(1U << REGISTER_SP)};
    struct branch jump = take_jump(&code);
    if (jump.kind == BRANCH_DIRECT)
        return (struct go_instruction){(word & 0xfc000000) == 0x14000000 ? FLOW_JUMP : FLOW_BRANCH,
                                       .from = sum(-1, (int64_t)jump.operand)};
    if ((word & 0xfffffc1f) == 0xd61f0000) /* br */
        return (struct go_instruction){.flow = FLOW_JUMP};
    bool is_system = (word & 0xffc00000) == 0xd5000000; /* as nop and the barriers are */
    return (struct go_instruction){.flow = is_system ? FLOW_ON : FLOW_END};
}

struct go_instruction go_decode(struct code *code)
{
    uint32_t word = 0;
    size_t into = code->address % GO_INSTRUCTION_UNIT;
    struct code whole = {code->bytes - into, code->size + into, code->address - into};
    if (!code_read(whole, whole.address, &word, sizeof word) || !word)
        return (struct go_instruction){.flow = FLOW_END};
    bool has_second = false;
    struct go_instruction result;
    if ((word & 0x1c000000) == 0x14000000)
        result = decode_branch(word, whole);
    else if ((word & 0x0a000000) == 0x08000000)
        result = decode_access(word, into, &has_second);
    else
        result = decode_arithmetic(word, whole.address);
    size_t size = has_second && !into ? HALF : GO_INSTRUCTION_UNIT - into;
    *code = (struct code){code->bytes + size, code->size - size, code->address + size};
    return result;
}

#endif
