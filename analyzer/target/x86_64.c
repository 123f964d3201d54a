#include "target/x86_64.h"

#include "base/macros.h"

#include <errno.h>
#include <string.h>

/* The kernel's own results for a call that it means to restart. */
enum { ERESTARTSYS = 512, ERESTART_RESTARTBLOCK = 516 };

enum { PROLOGUE_BYTES = 96 };

#define ENDBR64 "\xf3\x0f\x1e\xfa"
#define BND_PREFIX "\xf2"
#define MOV_RSP_TO_RBP "\x48\x89\xe5"
#define SUB_IMM8_FROM_RSP "\x48\x83\xec"
#define SUB_IMM32_FROM_RSP "\x48\x81\xec"
#define ADD_MINUS_128_TO_RSP "\x48\x83\xc4\x80"
#define PROBE_STACK "\x48\x83\x0c\x24\x00"

struct registers registers_of_caller(uint64_t fp, struct frame_link link)
{
    struct registers registers = {0};
    registers_set(&registers, REGISTER_FP, link.caller_fp);
    registers_set(&registers, REGISTER_SP, fp + sizeof link);
    registers_set(&registers, REGISTER_PC, link.return_address - 1);
    return registers;
}

struct registers registers_from_kernel(const struct user_regs_struct *saved)
{
    return (struct registers){
        .values = {saved->rax, saved->rdx, saved->rcx, saved->rbx, saved->rsi, saved->rdi,
                   saved->rbp, saved->rsp, saved->r8, saved->r9, saved->r10, saved->r11, saved->r12,
                   saved->r13, saved->r14, saved->r15, saved->rip},
        .known = REGISTERS_ALL,
    };
}

struct kernel_state kernel_state_from_registers(const struct user_regs_struct *saved)
{
    uint64_t failure = -saved->rax;
    bool waited = (int64_t)saved->orig_rax >= 0 &&
                  (failure == EINTR || failure == ENOSYS ||
                   (failure >= ERESTARTSYS && failure <= ERESTART_RESTARTBLOCK));
    return (struct kernel_state){
        .state = waited ? RUN_WAITING : RUN_RUNNING,
        .syscall = waited ? (long)saved->orig_rax : SYSCALL_NONE,
        .arguments = {saved->rdi, saved->rsi, saved->rdx, saved->r10, saved->r8, saved->r9},
        .sp = saved->rsp,
        .pc = saved->rip,
    };
}

static void advance(struct code *code, size_t size)
{
    size = MIN(size, code->size);
    *code = (struct code){code->bytes + size, code->size - size, code->address + size};
}

static bool take_bytes(struct code *code, const char *bytes, size_t size)
{
    if (code->size < size || memcmp(code->bytes, bytes, size) != 0)
        return false;
    advance(code, size);
    return true;
}

/* Moves past `literal` if the code begins with it. */
#define TAKE(code, literal) take_bytes(code, literal, sizeof(literal) - 1)

/* A signed operand of one or four bytes; 0 if the code ends first. */
static int32_t take_operand(struct code *code, size_t size)
{
    int32_t operand = 0;
    if (code->size >= size)
        memcpy(&operand, code->bytes, size);
    advance(code, size);
    return size == 1 ? (int8_t)operand : operand;
}

static struct branch take_relative(struct code code, enum branch_kind kind, size_t size)
{
    if (code.size < size)
        return (struct branch){BRANCH_NONE, 0};
    int64_t distance = take_operand(&code, size);
    return (struct branch){kind, code.address + distance};
}

/* The last `size` bytes, or none. */
static struct code tail(struct code code, size_t size)
{
    advance(&code, code.size >= size ? code.size - size : code.size);
    return code;
}

struct branch decode_fixed_call(struct code code)
{
    struct code direct = tail(code, 5);
    struct code through_slot = tail(code, 6);
    if (TAKE(&direct, "\xe8"))
        return take_relative(direct, BRANCH_DIRECT, 4);
    if (TAKE(&through_slot, "\xff\x15"))
        return take_relative(through_slot, BRANCH_SLOT, 4);
    return (struct branch){BRANCH_NONE, 0};
}

/* The length of the ModRM byte with the index and displacement that it calls for. */
static size_t operand_length(struct code code)
{
    unsigned mode = code.bytes[0] >> 6;
    unsigned base = code.bytes[0] & 7;
    if (mode == 3)
        return 1;
    bool indexed = base == 4;
    if (indexed && code.size > 1)
        base = code.bytes[1] & 7;
    size_t displacement = mode == 2 || (mode == 0 && base == 5) ? 4 : mode;
    return 1 + indexed + displacement;
}

bool ends_in_computed_call(struct code code)
{
    for (size_t size = 2; size <= LONGEST_CALL; size++) {
        struct code call = tail(code, size);
        if (TAKE(&call, "\xff") && (call.bytes[0] >> 3 & 7) == 2 &&
            operand_length(call) == call.size)
            return true;
    }
    return false;
}

struct branch decode_jump(struct code code)
{
    if (TAKE(&code, "\xe9"))
        return take_relative(code, BRANCH_DIRECT, 4);
    if (TAKE(&code, "\xeb"))
        return take_relative(code, BRANCH_DIRECT, 1);
    if (TAKE(&code, "\xff\x25"))
        return take_relative(code, BRANCH_SLOT, 4);
    if (TAKE(&code, "\x0f") && (take_operand(&code, 1) & 0xf0) == 0x80)
        return take_relative(code, BRANCH_DIRECT, 4);
    return (struct branch){BRANCH_NONE, 0};
}

static struct branch decode_local_jump(struct code code)
{
    struct code operand = code;
    bool is_short_conditional = (take_operand(&operand, 1) & 0xf0) == 0x70;
    return is_short_conditional ? take_relative(operand, BRANCH_DIRECT, 1) : decode_jump(code);
}

/* A pop or a leave, and a ret. */
static bool is_epilogue(struct code code)
{
    return (TAKE(&code, "\xc9") || (take_operand(&code, 1) & 0xf8) == 0x58) && TAKE(&code, "\xc3");
}

bool may_jump_back(struct code function, uint64_t address)
{
    struct code rest = function;
    bool straight = true;
    for (advance(&rest, address + 1 - function.address); rest.size; advance(&rest, 1)) {
        if (straight && is_epilogue(rest))
            return false;
        struct branch jump = decode_local_jump(rest);
        straight &= jump.kind == BRANCH_NONE || jump.operand - function.address >= function.size;
        if (jump.kind == BRANCH_DIRECT && jump.operand >= function.address &&
            jump.operand < address)
            return true;
    }
    return false;
}

uint64_t decode_stub(struct code code)
{
    TAKE(&code, ENDBR64);
    if (TAKE(&code, "\x41\xbb")) /* mold puts the stub's number in r11d */
        advance(&code, 4);
    TAKE(&code, BND_PREFIX);
    struct branch jump = decode_jump(code);
    return jump.kind == BRANCH_SLOT ? jump.operand : 0;
}

bool is_signal_return(struct code code)
{
    return TAKE(&code, "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05"); /* rt_sigreturn */
}

static bool take_push(struct code *code)
{
    struct code rest = *code;
    TAKE(&rest, "\x41");
    if ((take_operand(&rest, 1) & 0xf8) != 0x50)
        return false;
    *code = rest;
    return true;
}

/* Compilers schedule moves between registers into a prologue. */
static bool take_register_move(struct code *code)
{
    struct code rest = *code;
    if (rest.size && (rest.bytes[0] & 0xf0) == 0x40)
        advance(&rest, 1);
    if (!(TAKE(&rest, "\x89") || TAKE(&rest, "\x31")) || (take_operand(&rest, 1) & 0xc0) != 0xc0)
        return false;
    *code = rest;
    return true;
}

static uint32_t decode_fixed_bytes(struct code code)
{
    code.size = MIN(code.size, PROLOGUE_BYTES);
    while (code.size && !TAKE(&code, MOV_RSP_TO_RBP))
        advance(&code, 1);
    uint32_t bytes = 0;
    for (;;) {
        if (take_push(&code))
            bytes += WORD_BYTES;
        else if (TAKE(&code, SUB_IMM8_FROM_RSP))
            bytes += take_operand(&code, 1);
        else if (TAKE(&code, SUB_IMM32_FROM_RSP))
            bytes += take_operand(&code, 4);
        else if (TAKE(&code, ADD_MINUS_128_TO_RSP))
            bytes += 128;
        else if (!TAKE(&code, PROBE_STACK) && !take_register_move(&code))
            return bytes;
    }
}

/* Looks for a `sub` or `mov` from a register to rsp. */
static bool moves_stack_by_register(struct code code)
{
    for (size_t i = 0; i + 3 <= code.size; i++) {
        const uint8_t *at = code.bytes + i;
        if ((at[0] & 0xfb) == 0x48 && (at[1] == 0x29 || at[1] == 0x89) && (at[2] & 0xc7) == 0xc4)
            return true;
    }
    return false;
}

struct frame_shape decode_frame_shape(struct code function)
{
    return (struct frame_shape){decode_fixed_bytes(function), moves_stack_by_register(function)};
}
