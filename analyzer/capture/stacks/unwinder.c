#include "capture/stacks/unwinder.h"

#include "base/macros.h"
#include "capture/stacks/frame_rules.h"

#include <libiberty/libiberty.h>
#include <libunwind.h>
#include <stdlib.h>

/* Exported for remote unwinders such as perf and libunwind-ptrace, but in no public header. */
#define search_unwind_table UNW_OBJ(dwarf_search_unwind_table)
int search_unwind_table(unw_addr_space_t space, unw_word_t pc, unw_dyn_info_t *table,
                        unw_proc_info_t *info, int need_rules, void *context);

enum { MOST_READS = 4 << 20, MOST_TABLE_READS = 1 << 12 };

struct unwinder {
    unw_addr_space_t space;
    struct frame_rules rules;
    int reads_left;
};

struct context {
    const struct loaded_module *module;
    struct stack_memory *stack; /* NULL while only tables are read */
    const struct registers *registers;
    int reads_left;
    bool missed_fp;
};

static int access_mem(unw_addr_space_t space, unw_word_t address, unw_word_t *value, int write,
                      void *argument)
{
    (void)space;
    struct context *context = argument;
    if (write || context->reads_left-- <= 0)
        return -UNW_EINVAL;
    if (code_read(context->module->rules.entries, address, value, sizeof *value))
        return 0;
    struct code file = loaded_bytes_at(context->module, address);
    *value = 0;
    if (file.size)
        memcpy(value, file.bytes, MIN(file.size, sizeof *value));
    else if (context->stack && !stack_memory_read(context->stack, address, value, sizeof *value))
        return -UNW_EINVAL;
    return 0;
}

static int access_reg(unw_addr_space_t space, unw_regnum_t number, unw_word_t *value, int write,
                      void *argument)
{
    (void)space;
    struct context *context = argument;
    if (write || !registers_have(context->registers, number)) {
        context->missed_fp |= number == REGISTER_FP;
        return -UNW_EBADREG;
    }
    *value = context->registers->values[number];
    return 0;
}

static int access_fpreg(unw_addr_space_t space, unw_regnum_t number, unw_fpreg_t *value, int write,
                        void *argument)
{
    (void)space, (void)number, (void)write, (void)argument;
    *value = 0;
    return -UNW_EBADREG;
}

static int find_proc_info(unw_addr_space_t space, unw_word_t pc, unw_proc_info_t *info,
                          int need_rules, void *argument)
{
    struct context *context = argument;
    const struct rule_index *rules = &context->module->rules;
    unw_dyn_info_t table = {
        .end_ip = UINT64_MAX,
        .format = UNW_INFO_FORMAT_REMOTE_TABLE,
        .u.rti = {.segbase = rules->base,
                  .table_data = rules->entries.address,
                  .table_len = rules->entries.size / sizeof(unw_word_t)},
    };
    struct context tables_only = {.module = context->module, .reads_left = MOST_TABLE_READS};
    /* UNW_ENOINFO would set libunwind guessing, with no way to tell that it did. */
    return search_unwind_table(space, pc, &table, info, need_rules, &tables_only) < 0 ? -UNW_EINVAL
                                                                                      : 0;
}

static void put_unwind_info(unw_addr_space_t space, unw_proc_info_t *info, void *argument)
{
    (void)space, (void)info, (void)argument;
}

static int get_dyn_info_list_addr(unw_addr_space_t space, unw_word_t *address, void *argument)
{
    (void)space, (void)argument;
    *address = 0;
    return -UNW_ENOINFO;
}

struct unwinder *unwinder_open(void)
{
    unw_accessors_t accessors = {
        .find_proc_info = find_proc_info,
        .put_unwind_info = put_unwind_info,
        .get_dyn_info_list_addr = get_dyn_info_list_addr,
        .access_mem = access_mem,
        .access_reg = access_reg,
        .access_fpreg = access_fpreg,
    };
    struct unwinder *unwinder = XCNEW(struct unwinder);
    unwinder->space = unw_create_addr_space(&accessors, 0);
    if (!unwinder->space)
        xmalloc_failed(sizeof accessors);
    unw_set_caching_policy(unwinder->space, UNW_CACHE_GLOBAL);
    return unwinder;
}

void unwinder_close(struct unwinder *unwinder)
{
    unw_destroy_addr_space(unwinder->space);
    frame_rules_forget(&unwinder->rules);
    free(unwinder);
}

void unwinder_forget(struct unwinder *unwinder)
{
    unw_flush_cache(unwinder->space, 0, 0);
    frame_rules_forget(&unwinder->rules);
}

struct function_bounds unwinder_function_at(struct unwinder *unwinder,
                                            const struct loaded_module *module, uint64_t address)
{
    struct context context = {.module = module};
    unw_proc_info_t info = {0};
    if (!module->rules.entries.size ||
        find_proc_info(unwinder->space, address, &info, 0, &context) < 0)
        return (struct function_bounds){0};
    return (struct function_bounds){info.start_ip, info.end_ip};
}

void unwinder_begin(struct unwinder *unwinder)
{
    unwinder->reads_left = MOST_READS;
}

static enum step step(unw_addr_space_t space, struct context *context, uint64_t wanted,
                      struct registers *caller)
{
    unw_cursor_t cursor;
    if (context->reads_left-- <= 0 || unw_init_remote(&cursor, space, context) < 0)
        return STEP_FAILED;
    int result = unw_step(&cursor);
    if (result < 0)
        return context->missed_fp ? STEP_NEEDS_FP : STEP_FAILED;
    if (result == 0)
        return STEP_OUTERMOST;
    for (int number = 0; number < REGISTER_COUNT; number++) {
        unw_word_t value;
        if ((wanted >> number & 1) && unw_get_reg(&cursor, number, &value) == 0)
            registers_set(caller, number, value);
    }
    return STEP_DONE;
}

enum step unwinder_step(struct unwinder *unwinder, const struct loaded_module *module,
                        struct stack_memory *stack, struct registers *registers, uint64_t wanted)
{
    if (HAS_LINK_REGISTER)
        return unwinder->reads_left-- > 0
                   ? frame_rules_step(&unwinder->rules, module, stack, registers)
                   : STEP_FAILED;
    struct context context = {module, stack, registers, unwinder->reads_left, false};
    struct registers caller = {0};
    enum step result = step(unwinder->space, &context, wanted, &caller);
    unwinder->reads_left = context.reads_left;
    *registers = caller;
    return result;
}
