/* Questions about machine code, answered with Capstone. */
#ifdef __x86_64__

#include "capture/target/architecture.h"

#include "base/macros.h"

#include <capstone/capstone.h>
#include <libiberty/libiberty.h>
#include <stdlib.h>
#include <sys/syscall.h>

enum { PROLOGUE_BYTES = 96, DIRECT_CALL_BYTES = 5, SLOT_CALL_BYTES = 6, SHORTEST_CALL = 2 };
enum { MOST_PATHS = 64, MOST_CALLS = 6, LONGEST_PATH = 256, LARGEST_FRAME = 1 << 20 };

static void advance(struct code *code, size_t size)
{
    size = MIN(size, code->size);
    *code = (struct code){code->bytes + size, code->size - size, code->address + size};
}

/* Decodes the instruction that `code` begins with, and moves past it. The result lasts until the
 * next call. Of an instruction that Capstone does not know, one byte is taken, as X86_INS_INVALID:
 * decoding finds its way back into step within a few instructions. */
static const cs_insn *take(struct code *code)
{
    static const cs_insn invalid = {.id = X86_INS_INVALID};
    static csh decoder;
    static cs_insn *instruction;
    if (!instruction) {
        cs_open(CS_ARCH_X86, CS_MODE_64, &decoder);
        cs_option(decoder, CS_OPT_DETAIL, CS_OPT_ON);
        instruction = cs_malloc(decoder);
        if (!instruction)
            xmalloc_failed(sizeof *instruction);
    }
    if (code->size &&
        cs_disasm_iter(decoder, &code->bytes, &code->size, &code->address, instruction))
        return instruction;
    advance(code, 1);
    return &invalid;
}

/* In Intel's order: the destination is the first. */
static cs_x86_op operand(const cs_insn *instruction, int index)
{
    const cs_detail *detail = instruction->detail;
    return detail && index < detail->x86.op_count ? detail->x86.operands[index] : (cs_x86_op){0};
}

static bool is_register(cs_x86_op operand, x86_reg name)
{
    return operand.type == X86_OP_REG && operand.reg == name;
}

/* Whether it is the instruction `id`, from an operand of the type `source` to a register. */
static bool sets(const cs_insn *instruction, x86_insn id, x86_reg destination, x86_op_type source)
{
    return instruction->id == id && is_register(operand(instruction, 0), destination) &&
           operand(instruction, 1).type == source;
}

static bool is_jump(const cs_insn *instruction)
{
    const cs_detail *detail = instruction->detail;
    return detail && memchr(detail->groups, CS_GRP_JUMP, detail->groups_count);
}

/* Of a call or a jump. */
static struct branch destination_of(const cs_insn *instruction)
{
    cs_x86_op to = operand(instruction, 0);
    if (to.type == X86_OP_IMM)
        return (struct branch){BRANCH_DIRECT, to.imm};
    if (to.type == X86_OP_MEM && to.mem.base == X86_REG_RIP)
        return (struct branch){BRANCH_SLOT, instruction->address + instruction->size + to.mem.disp};
    return (struct branch){BRANCH_NONE, 0};
}

static struct branch jump_of(const cs_insn *instruction)
{
    return is_jump(instruction) ? destination_of(instruction) : (struct branch){BRANCH_NONE, 0};
}

/* The call that the last `size` bytes of `code` are, or NULL. */
static const cs_insn *closing_call(struct code code, size_t size)
{
    if (code.size < size)
        return NULL;
    advance(&code, code.size - size);
    const cs_insn *instruction = take(&code);
    return instruction->id == X86_INS_CALL && !code.size ? instruction : NULL;
}

struct branch decode_fixed_call(struct code code)
{
    const cs_insn *call = closing_call(code, DIRECT_CALL_BYTES);
    if (!call || destination_of(call).kind == BRANCH_NONE)
        call = closing_call(code, SLOT_CALL_BYTES);
    return call ? destination_of(call) : (struct branch){BRANCH_NONE, 0};
}

bool ends_in_computed_call(struct code code)
{
    for (size_t size = SHORTEST_CALL; size <= LONGEST_CALL; size++) {
        const cs_insn *call = closing_call(code, size);
        if (call && operand(call, 0).type != X86_OP_IMM)
            return true;
    }
    return false;
}

struct branch take_jump(struct code *code)
{
    return jump_of(take(code));
}

static int number_of(x86_reg name)
{
    static const x86_reg by_number[] = {X86_REG_RAX, X86_REG_RDX, X86_REG_RCX, X86_REG_RBX,
                                        X86_REG_RSI, X86_REG_RDI, X86_REG_RBP, X86_REG_RSP,
                                        X86_REG_R8,  X86_REG_R9,  X86_REG_R10, X86_REG_R11,
                                        X86_REG_R12, X86_REG_R13, X86_REG_R14, X86_REG_R15};
    for (int number = 0; number < (int)COUNT_OF(by_number); number++)
        if (by_number[number] == name)
            return number;
    return -1;
}

bool take_call(struct code *code, struct call_operand *call)
{
    const cs_insn *instruction = take(code);
    cs_x86_op to = operand(instruction, 0);
    if (instruction->id != X86_INS_CALL)
        return false;
    struct branch fixed = destination_of(instruction);
    if (fixed.kind != BRANCH_NONE)
        *call = (struct call_operand){-1, -1, 1, (int64_t)fixed.operand, fixed.kind == BRANCH_SLOT};
    else if (to.type == X86_OP_REG)
        *call = (struct call_operand){number_of(to.reg), -1, 1, 0, false};
    else
        *call = (struct call_operand){number_of(to.mem.base), number_of(to.mem.index), to.mem.scale,
                                      to.mem.disp, true};
    return true;
}

int64_t decode_called_member(struct code code)
{
    (void)code;
    return -1;
}

bool may_jump_back(struct code function, uint64_t address)
{
    struct code rest = function;
    bool straight = true, unwinding = false;
    for (advance(&rest, address + 1 - function.address); rest.size;) {
        const cs_insn *instruction = take(&rest);
        if (straight && unwinding && instruction->id == X86_INS_RET)
            return false;
        unwinding = instruction->id == X86_INS_POP || instruction->id == X86_INS_LEAVE;
        struct branch jump = jump_of(instruction);
        straight &= jump.kind == BRANCH_NONE || jump.operand - function.address >= function.size;
        if (jump.kind == BRANCH_DIRECT && jump.operand >= function.address &&
            jump.operand < address)
            return true;
    }
    return false;
}

uint64_t decode_stub(struct code code)
{
    const cs_insn *instruction = take(&code);
    if (instruction->id == X86_INS_ENDBR64)
        instruction = take(&code);
    if (sets(instruction, X86_INS_MOV, X86_REG_R11D, X86_OP_IMM)) /* mold numbers its stubs */
        instruction = take(&code);
    struct branch jump = jump_of(instruction);
    return jump.kind == BRANCH_SLOT ? jump.operand : 0;
}

bool is_signal_return(struct code code)
{
    const cs_insn *instruction = take(&code);
    return sets(instruction, X86_INS_MOV, X86_REG_RAX, X86_OP_IMM) &&
           operand(instruction, 1).imm == SYS_rt_sigreturn && take(&code)->id == X86_INS_SYSCALL;
}

static bool sets_frame_pointer(const cs_insn *instruction)
{
    return sets(instruction, X86_INS_MOV, X86_REG_RBP, X86_OP_REG) &&
           is_register(operand(instruction, 1), X86_REG_RSP);
}

/* Compilers schedule moves between registers into a prologue, and probe each page that it adds. */
static bool is_prologue_filler(const cs_insn *instruction)
{
    cs_x86_op to = operand(instruction, 0), from = operand(instruction, 1);
    if (instruction->id == X86_INS_OR)
        return to.type == X86_OP_MEM && to.mem.base == X86_REG_RSP;
    return (instruction->id == X86_INS_MOV || instruction->id == X86_INS_XOR) &&
           to.type == X86_OP_REG && from.type == X86_OP_REG;
}

static uint32_t decode_fixed_bytes(struct code code)
{
    code.size = MIN(code.size, PROLOGUE_BYTES);
    while (code.size && !sets_frame_pointer(take(&code)))
        continue;
    for (uint32_t bytes = 0;;) {
        const cs_insn *instruction = take(&code);
        int64_t amount = operand(instruction, 1).imm;
        if (instruction->id == X86_INS_PUSH && operand(instruction, 0).type == X86_OP_REG)
            bytes += WORD_BYTES;
        else if (sets(instruction, X86_INS_SUB, X86_REG_RSP, X86_OP_IMM))
            bytes += amount;
        else if (sets(instruction, X86_INS_ADD, X86_REG_RSP, X86_OP_IMM) && amount < 0)
            bytes -= amount;
        else if (!is_prologue_filler(instruction))
            return bytes;
    }
}

/* This is asked of every function on a stack, and decoding a large one takes milliseconds. So only
 * the places are decoded that have the prefix and operand bytes of a 64-bit write to rsp. */
static bool moves_stack_by_register(struct code code)
{
    enum { REX_MASK = 0xfb, REX_WIDE = 0x48, MODRM_MASK = 0xc7, MODRM_TO_RSP = 0xc4 };
    for (size_t i = 0; i + 2 < code.size; i++) {
        if ((code.bytes[i + 2] & MODRM_MASK) != MODRM_TO_RSP ||
            (code.bytes[i] & REX_MASK) != REX_WIDE)
            continue;
        struct code place = code;
        advance(&place, i);
        const cs_insn *instruction = take(&place);
        if (sets(instruction, X86_INS_SUB, X86_REG_RSP, X86_OP_REG) ||
            sets(instruction, X86_INS_MOV, X86_REG_RSP, X86_OP_REG))
            return true;
    }
    return false;
}

struct frame_shape decode_frame_shape(struct code function)
{
    return (struct frame_shape){decode_fixed_bytes(function), moves_stack_by_register(function)};
}

/* One way through a function, as far as it has been followed. */
struct path {
    uint64_t address;
    int calls;
    struct epilogue so_far; /* with `return_at` as the stack pointer */
    uint32_t pushed;        /* what is popped into these registers is not on the stack yet */
};

struct paths {
    struct path queue[MOST_PATHS];
    size_t count;
    int most_calls;
};

static void add_path(struct paths *paths, struct path path, uint64_t address)
{
    FOR_EACH(other, paths->queue, paths->count)
        if (other->address == address)
            return;
    path.address = address;
    if (paths->count < MOST_PATHS)
        paths->queue[paths->count++] = path;
}

/* False if the stack pointer gets a value that cannot be known. */
static bool track_stack(struct path *path, const cs_insn *instruction)
{
    struct epilogue *stack = &path->so_far;
    cs_x86_op first = operand(instruction, 0);
    int number = first.type == X86_OP_REG ? number_of(first.reg) : -1;
    uint32_t bit = number < 0 ? 0 : 1U << number;
    if (instruction->id == X86_INS_PUSH) {
        path->pushed |= bit;
        stack->return_at -= WORD_BYTES;
    } else if (instruction->id == X86_INS_POP) {
        if (bit & ~path->pushed) {
            stack->saved_at[number] = stack->return_at;
            stack->restored |= bit;
        }
        path->pushed &= ~bit;
        stack->return_at += WORD_BYTES;
    } else if (sets(instruction, X86_INS_ADD, X86_REG_RSP, X86_OP_IMM)) {
        return !__builtin_add_overflow(stack->return_at, operand(instruction, 1).imm,
                                       &stack->return_at);
    } else if (sets(instruction, X86_INS_SUB, X86_REG_RSP, X86_OP_IMM)) {
        return !__builtin_sub_overflow(stack->return_at, operand(instruction, 1).imm,
                                       &stack->return_at);
    } else {
        return instruction->id != X86_INS_LEAVE && number != REGISTER_SP;
    }
    return true;
}

/* Queues the jumps on its way, and ends at one that is always taken. True if it returns. */
static bool follow_path(struct code segment, struct paths *paths, struct path *path)
{
    struct code code = segment;
    advance(&code, path->address - segment.address);
    for (int count = 0; count < LONGEST_PATH; count++) {
        const cs_insn *instruction = take(&code);
        struct branch jump = jump_of(instruction);
        if (jump.kind == BRANCH_DIRECT)
            add_path(paths, *path, jump.operand);
        switch (instruction->id) {
        case X86_INS_RET:
            return path->so_far.return_at >= 0;
        case X86_INS_CALL:
            if (++path->calls > paths->most_calls)
                return false;
            break;
        case X86_INS_JMP:
        case X86_INS_HLT:
        case X86_INS_UD2:
        case X86_INS_INT3:
        case X86_INS_INVALID:
            return false;
        default:
            if (!track_stack(path, instruction) || labs(path->so_far.return_at) > LARGEST_FRAME)
                return false;
        }
    }
    return false;
}

bool decode_epilogue(struct code segment, uint64_t address, bool in_call, struct epilogue *epilogue)
{
    struct code before = segment;
    advance(&before, address - 1 - segment.address);
    in_call |= take(&before)->id == X86_INS_SYSCALL;
    /* What follows a call that never returns is another function, so the fewer calls the better. */
    for (int calls = 0; calls <= MOST_CALLS; calls++) {
        struct paths paths = {{{.address = address + in_call}}, .count = 1, .most_calls = calls};
        for (size_t i = 0; i < paths.count; i++) {
            struct path path = paths.queue[i];
            if (follow_path(segment, &paths, &path)) {
                *epilogue = path.so_far;
                return true;
            }
        }
    }
    return false;
}

#endif
