#include "capture/stacks/frame_rules.h"

#include "base/scoped.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

/* At one place in the code. The canonical frame address, or CFA, is the caller's stack pointer. */
struct rule {
    bool is_usable, is_outermost;
    int cfa_register;
    int64_t cfa_offset;
    uint64_t unchanged, saved;        /* a bit for each register */
    int32_t saved_at[REGISTER_COUNT]; /* from the CFA */
};

static void end_table(void *table)
{
    dwarf_cfi_end(*(Dwarf_CFI **)table);
}

void frame_rules_forget(struct frame_rules *rules)
{
    id_table_clear(&rules->by_module, end_table);
    id_table_clear(&rules->by_address, NULL);
}

/* A register with any other kind of rule stays unknown. */
static void decode_register(Dwarf_Frame *frame, int number, struct rule *rule)
{
    Dwarf_Op room[3], *steps;
    size_t count;
    if (dwarf_frame_register(frame, number, room, &steps, &count) != 0)
        return;
    if (!count && !steps) {
        rule->unchanged |= UINT64_C(1) << number;
    } else if (!count) {
        rule->is_outermost |= number == REGISTER_RETURN;
    } else if (steps[0].atom == DW_OP_call_frame_cfa && count == 2 &&
               steps[1].atom == DW_OP_plus_uconst) {
        rule->saved |= UINT64_C(1) << number;
        rule->saved_at[number] = (int32_t)steps[1].number;
    }
}

static void decode(Dwarf_CFI *table, uint64_t address, struct rule *rule)
{
    Dwarf_Frame *found;
    if (!table || dwarf_cfi_addrframe(table, address, &found) != 0)
        return;
    SCOPED_FREE Dwarf_Frame *frame = found;
    Dwarf_Op *cfa;
    size_t count;
    if (dwarf_frame_cfa(frame, &cfa, &count) != 0 || count != 1 || cfa->atom != DW_OP_bregx)
        return;
    *rule = (struct rule){true, false, (int)cfa->number, .cfa_offset = (int64_t)cfa->number2};
    for (int number = 0; number < REGISTER_SP; number++)
        if (number == REGISTER_RETURN || (REGISTERS_KEPT_BY_CALLS >> number & 1))
            decode_register(frame, number, rule);
}

static const struct rule *rule_at(struct frame_rules *rules, const struct loaded_module *module,
                                  uint64_t address)
{
    struct rule *rule = id_table_find(&rules->by_address, address);
    if (rule)
        return rule;
    Dwarf_CFI **table = ID_TABLE_GET(&rules->by_module, module->start, Dwarf_CFI *);
    *table = *table ?: dwarf_getcfi_elf(module->module.binary.elf);
    rule = ID_TABLE_GET(&rules->by_address, address, struct rule);
    decode(*table, address - module->bias, rule);
    return rule;
}

enum step frame_rules_step(struct frame_rules *rules, const struct loaded_module *module,
                           struct stack_memory *stack, struct registers *registers)
{
    const struct rule *rule = rule_at(rules, module, registers->values[REGISTER_PC]);
    if (!rule->is_usable || rule->is_outermost)
        return rule->is_outermost ? STEP_OUTERMOST : STEP_FAILED;
    if (!registers_have(registers, rule->cfa_register))
        return rule->cfa_register == REGISTER_FP ? STEP_NEEDS_FP : STEP_FAILED;
    uint64_t cfa = registers->values[rule->cfa_register] + rule->cfa_offset, value;
    registers->known &= rule->unchanged;
    for (int number = 0; number < REGISTER_SP; number++)
        if ((rule->saved >> number & 1) &&
            stack_memory_read(stack, cfa + rule->saved_at[number], &value, sizeof value))
            registers_set(registers, number, value);
    bool is_leaf = rule->unchanged >> REGISTER_RETURN & 1;
    if (!registers_have(registers, REGISTER_RETURN))
        return is_leaf ? STEP_NEEDS_RETURN : STEP_FAILED;
    registers->return_slot = is_leaf ? 0 : cfa + rule->saved_at[REGISTER_RETURN];
    registers_set(registers, REGISTER_SP, cfa);
    registers_set(registers, REGISTER_PC, plain_code_address(registers->values[REGISTER_RETURN]));
    registers->known &= REGISTERS_KEPT_BY_CALLS;
    return registers->values[REGISTER_PC] ? STEP_DONE : STEP_OUTERMOST;
}
