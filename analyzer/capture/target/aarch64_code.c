/* Questions about machine code. Every instruction is one word, and a mask tells its kind. */
#ifdef __aarch64__

#include "capture/target/architecture.h"

#include "base/macros.h"

enum { INSTRUCTION_BYTES = 4, PROLOGUE_INSTRUCTIONS = 32 };

struct encoding {
    uint32_t mask, bits;
};

static const struct encoding B = {0xfc000000, 0x14000000}, BL = {0xfc000000, 0x94000000},
                             B_IF = {0xff000000, 0x54000000}, CBZ = {0x7e000000, 0x34000000},
                             TBZ = {0x7e000000, 0x36000000}, BLR = {0xfffffc1f, 0xd63f0000},
                             RET = {0xfffff000, 0xd65f0000}, HINT = {0xfffff01f, 0xd503201f},
                             ADRP = {0x9f000000, 0x90000000}, LDR = {0xffc00000, 0xf9400000},
                             LDP = {0xffc00000, 0xa9400000}, BR_X17 = {0xffffffff, 0xd61f0220},
                             ADD_SP_TO_FP = {0xffc003ff, 0x910003fd},
                             SUB_FROM_SP = {0xff8003ff, 0xd10003ff},
                             SUB_REGISTER_FROM_SP = {0xffe003ff, 0xcb2003ff},
                             MOV_TO_SP = {0xfffffc1f, 0x9100001f};

static bool is(uint32_t instruction, struct encoding encoding)
{
    return (instruction & encoding.mask) == encoding.bits;
}

static uint32_t field(uint32_t instruction, int lowest, int bits)
{
    return instruction >> lowest & ((1U << bits) - 1);
}

static int64_t signed_field(uint32_t instruction, int lowest, int bits)
{
    return (int32_t)(instruction << (32 - lowest - bits)) >> (32 - bits);
}

/* 0, which is no instruction, outside the code. */
static uint32_t instruction_at(struct code code, uint64_t address)
{
    uint32_t instruction = 0;
    if (address % INSTRUCTION_BYTES == 0)
        code_read(code, address, &instruction, sizeof instruction);
    return instruction;
}

static uint32_t take(struct code *code)
{
    uint32_t instruction = instruction_at(*code, code->address);
    size_t size = MIN(code->size, INSTRUCTION_BYTES - code->address % INSTRUCTION_BYTES);
    *code = (struct code){code->bytes + size, code->size - size, code->address + size};
    return instruction;
}

/* Of a branch at `address`, whose distance is in these bits. */
static struct branch direct(uint64_t address, uint32_t instruction, int lowest, int bits)
{
    return (struct branch){BRANCH_DIRECT,
                           address + signed_field(instruction, lowest, bits) * INSTRUCTION_BYTES};
}

struct branch decode_fixed_call(struct code code)
{
    uint64_t address = code.address + code.size - INSTRUCTION_BYTES;
    uint32_t last = instruction_at(code, address);
    return is(last, BL) ? direct(address, last, 0, 26) : (struct branch){BRANCH_NONE, 0};
}

bool ends_in_computed_call(struct code code)
{
    return is(instruction_at(code, code.address + code.size - INSTRUCTION_BYTES), BLR);
}

struct branch take_jump(struct code *code)
{
    uint64_t address = code->address;
    uint32_t instruction = take(code);
    if (is(instruction, B))
        return direct(address, instruction, 0, 26);
    if (is(instruction, B_IF) || is(instruction, CBZ))
        return direct(address, instruction, 5, 19);
    return is(instruction, TBZ) ? direct(address, instruction, 5, 14)
                                : (struct branch){BRANCH_NONE, 0};
}

bool take_call(struct code *code, struct call_operand *call)
{
    uint64_t address = code->address;
    uint32_t instruction = take(code);
    if (is(instruction, BL))
        *call =
            (struct call_operand){-1, -1, 1, direct(address, instruction, 0, 26).operand, false};
    else if (is(instruction, BLR))
        *call = (struct call_operand){field(instruction, 5, 5), -1, 1, 0, false};
    return is(instruction, BL) || is(instruction, BLR);
}

int64_t decode_called_member(struct code code)
{
    enum { LOOK_BACK = 8 };
    uint64_t address = code.address + code.size - INSTRUCTION_BYTES;
    uint32_t call = instruction_at(code, address), called = field(call, 5, 5);
    for (int back = 1; is(call, BLR) && back <= LOOK_BACK; back++) {
        uint32_t load = instruction_at(code, address - back * INSTRUCTION_BYTES);
        if (is(load, LDR) && field(load, 0, 5) == called)
            return field(load, 10, 12) * WORD_BYTES;
        if (is(load, LDP) && (field(load, 0, 5) == called || field(load, 10, 5) == called))
            return (field(load, 15, 7) + (field(load, 10, 5) == called)) * WORD_BYTES;
        if (is(load, BL) || is(load, BLR) || is(load, B) || is(load, RET))
            break;
    }
    return -1;
}

bool may_jump_back(struct code function, uint64_t address)
{
    bool straight = true;
    for (struct code rest = function; rest.size;) {
        bool is_after = rest.address > address;
        if (is_after && straight && is(instruction_at(rest, rest.address), RET))
            return false;
        struct branch jump = take_jump(&rest);
        if (!is_after || jump.kind == BRANCH_NONE ||
            jump.operand - function.address >= function.size)
            continue;
        if (jump.operand < address)
            return true;
        straight = false;
    }
    return false;
}

/* adrp x16; ldr x17; add x16; br x17, with hints for branch protection before and between. */
uint64_t decode_stub(struct code code)
{
    enum { ADRP_SHIFT = 12 };
    if (is(instruction_at(code, code.address), HINT))
        take(&code);
    int64_t page = (int64_t)(code.address >> ADRP_SHIFT);
    uint32_t high = take(&code), low = take(&code);
    take(&code);
    uint32_t jump = take(&code);
    if (!is(high, ADRP) || !is(low, LDR) || !is(is(jump, HINT) ? take(&code) : jump, BR_X17))
        return 0;
    page += signed_field(high, 5, 19) * 4 + field(high, 29, 2);
    return ((uint64_t)page << ADRP_SHIFT) + field(low, 10, 12) * WORD_BYTES;
}

bool is_signal_return(struct code code)
{
    uint8_t expected[SYSCALL_FUNCTION_BYTES];
    size_t size = sizeof expected - INSTRUCTION_BYTES; /* it has no ret */
    write_syscall_function(expected, SYS_rt_sigreturn);
    return code.size >= size && !memcmp(code.bytes, expected, size);
}

struct frame_shape decode_frame_shape(struct code function)
{
    struct frame_shape shape = {0};
    bool has_fp = false;
    for (int count = 0; function.size; count++) {
        uint32_t instruction = take(&function);
        uint32_t amount = field(instruction, 10, 12) << 12 * field(instruction, 22, 1);
        if (count < PROLOGUE_INSTRUCTIONS && is(instruction, has_fp ? SUB_FROM_SP : ADD_SP_TO_FP)) {
            shape.fixed_bytes += amount;
            has_fp = true;
        }
        if (is(instruction, BL) || is(instruction, BLR))
            count = PROLOGUE_INSTRUCTIONS;
        shape.grows |= is(instruction, SUB_REGISTER_FROM_SP) || is(instruction, MOV_TO_SP);
    }
    return shape;
}

/* Code without unwind rules is left by its frame pointers instead. */
bool decode_epilogue(struct code segment, uint64_t address, bool in_call, struct epilogue *epilogue)
{
    (void)segment, (void)address, (void)in_call, (void)epilogue;
    return false;
}

#endif
