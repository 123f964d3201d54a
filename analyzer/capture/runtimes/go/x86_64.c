#ifdef __x86_64__

#include "capture/runtimes/go/machine.h"

#include "base/macros.h"

#include <capstone/capstone.h>
#include <libiberty/libiberty.h>

/* -1 if it is no general register. */
static int number_of(unsigned name)
{
#define LEGACY(x) X86_REG_R##x, X86_REG_E##x, X86_REG_##x
#define NUMBERED(n) X86_REG_R##n, X86_REG_R##n##D, X86_REG_R##n##B
    static const x86_reg names[] = {
        LEGACY(AX),   LEGACY(DX),   LEGACY(CX),   LEGACY(BX),   LEGACY(SI),   LEGACY(DI),
        LEGACY(BP),   LEGACY(SP),   NUMBERED(8),  NUMBERED(9),  NUMBERED(10), NUMBERED(11),
        NUMBERED(12), NUMBERED(13), NUMBERED(14), NUMBERED(15),
    };
    for (int i = 0; i < (int)COUNT_OF(names); i++)
        if (names[i] == name)
            return i / 3;
    return -1;
}

static struct go_operand operand_of(const cs_insn *instruction, int index)
{
    const cs_x86_op *operand = &instruction->detail->x86.operands[index];
    const x86_op_mem *memory = &operand->mem;
    if (index >= instruction->detail->x86.op_count)
        return (struct go_operand){0};
    if (operand->type == X86_OP_IMM)
        return (struct go_operand){true, false, -1, operand->imm};
    if (operand->type == X86_OP_REG) /* Go keeps zero in xmm15 */
        return (struct go_operand){number_of(operand->reg) >= 0 || operand->reg == X86_REG_XMM15,
                                   false, number_of(operand->reg), 0};
    uint64_t start = memory->base == X86_REG_RIP ? instruction->address + instruction->size : 0;
    return (struct go_operand){!memory->index && !memory->segment, true, number_of(memory->base),
                               (int64_t)(start + memory->disp)};
}

/* Only what Go's compiler uses to move pointers about, and to set small counts. */
static void describe_move(const cs_insn *instruction, struct go_instruction *result)
{
    struct go_operand to = operand_of(instruction, 0), from = operand_of(instruction, 1);
    int size = instruction->detail->x86.operands[0].size;
    bool adds_constant = !to.is_memory && !from.is_memory && from.base < 0 && size == WORD_BYTES;
    switch (instruction->id) {
    case X86_INS_LEA:
        from.is_memory = false;
        break;
    case X86_INS_MOV:
    case X86_INS_MOVABS:
    case X86_INS_MOVUPS:
        from.is_known &= size == WORD_BYTES || !from.is_memory;
        break;
    case X86_INS_XOR:
        from = (struct go_operand){!from.is_memory && from.base == to.base, .base = -1};
        break;
    case X86_INS_ADD:
    case X86_INS_SUB:
        from = (struct go_operand){adds_constant, false, to.base,
                                   instruction->id == X86_INS_ADD ? from.offset : -from.offset};
        break;
    case X86_INS_PUSH:
    case X86_INS_POP:
        to = from = (struct go_operand){true, false, REGISTER_SP, 0};
        from.offset = instruction->id == X86_INS_POP ? WORD_BYTES : -WORD_BYTES;
        break;
    default:
        return;
    }
    result->to = to;
    result->from = from;
    result->words = to.is_known && to.base >= 0 ? MAX(size / WORD_BYTES, !to.is_memory) : 0;
}

struct go_instruction go_decode(struct code *code)
{
    static csh decoder;
    static cs_insn *instruction;
    if (!instruction) {
        cs_open(CS_ARCH_X86, CS_MODE_64, &decoder);
        cs_option(decoder, CS_OPT_DETAIL, CS_OPT_ON);
        if (!(instruction = cs_malloc(decoder)))
            xmalloc_failed(sizeof *instruction);
    }
    if (!cs_disasm_iter(decoder, &code->bytes, &code->size, &code->address, instruction) ||
        instruction->id == X86_INS_RET || instruction->id == X86_INS_INT3)
        return (struct go_instruction){.flow = FLOW_END};
    if (instruction->id == X86_INS_CALL)
        return (struct go_instruction){FLOW_CALL, operand_of(instruction, 0),
                                       .spoiled = ~(1U << REGISTER_SP)};
    if (cs_insn_group(decoder, instruction, CS_GRP_JUMP))
        return (struct go_instruction){instruction->id == X86_INS_JMP ? FLOW_JUMP : FLOW_BRANCH,
                                       .from = operand_of(instruction, 0)};

    struct go_instruction result = {.flow = FLOW_ON};
    cs_regs read, written;
    uint8_t read_count, written_count = 0;
    cs_regs_access(decoder, instruction, read, &read_count, written, &written_count);
    FOR_EACH(name, written, written_count)
        result.spoiled |= number_of(*name) < 0 ? 0 : 1U << number_of(*name);
    describe_move(instruction, &result);
    return result;
}

#endif
