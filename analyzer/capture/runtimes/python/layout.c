#include "capture/runtimes/python/layout.h"

#include "base/macros.h"

#include <string.h>

/* Since 3.13, _PyRuntime begins with a table of offsets, which may differ between the releases of
 * one version. These are positions in it, in words. */
enum {
    TABLE_FREE_THREADED = 2,
    TABLE_INTERPRETERS = 5,
    TABLE_NEXT_INTERPRETER = 8,
    TABLE_THREADS = 9,
    TABLE_WORDS = 64,
};

struct table_positions {
    int modules, gil, frame, ident, tid, owner, code_copy, bytecode;
};

struct version {
    struct py_layout layout;
    struct table_positions table;
};

#define SINCE_3_12                                                                             \
    .frame_previous = 8, .code_stack_size = 64, .code_first_line = 68, .code_local_count = 72, \
    .ascii_text = 40, .compact_text = 56, .frame_globals = 24, .coroutine_name = 32,           \
    .coroutine_frame = 72
#define SINCE_3_13 SINCE_3_12, .attributes = PY_VALUES_INLINE, .ring_queue = true
#define SINCE_3_14                                                                               \
    SINCE_3_13, .frame_locals = 80, .tuple_items = 32, .task_awaited = 120, .future_state = 104, \
                .has_stack_pointer = true, .lists_tasks_by_thread = true

static const struct version versions[] = {
    {.layout = {.minor = 11,
                .runtime_interpreters = 40,
                .runtime_gil = 360,
                .interpreter_threads = 16,
                .interpreter_modules = 888,
                .future_state = 88,
                .thread_frame = 56,
                .thread_ident = 152,
                .thread_tid = 160,
                .has_cframe = true,
                .cframe_frame = 8,
                .frame_globals = 8,
                .frame_code = 32,
                .frame_previous = 48,
                .frame_owner = 69,
                .frame_locals = 72,
                .code_stack_size = 68,
                .code_first_line = 72,
                .code_local_count = 76,
                .code_bytecode = 184,
                .tuple_items = 24,
                .ascii_text = 48,
                .compact_text = 72,
                .type_shared_keys = 872,
                .task_awaited = 128,
                .coroutine_name = 40,
                .coroutine_frame = 80,
                .attributes = PY_VALUES_BEFORE_OBJECT}},
    {.layout = {SINCE_3_12, .minor = 12, .type_shared_keys = 880, .runtime_interpreters = 40,
                .interpreter_threads = 72, .interpreter_gil = 384, .interpreter_modules = 944,
                .future_state = 88, .thread_frame = 56, .thread_ident = 136, .thread_tid = 144,
                .has_cframe = true, .frame_owner = 70, .frame_locals = 72, .code_bytecode = 192,
                .tuple_items = 24, .task_awaited = 128, .attributes = PY_VALUES_TAGGED}},
    {{SINCE_3_13, .minor = 13, .type_shared_keys = 880, .frame_locals = 72, .tuple_items = 24,
      .task_awaited = 112, .future_state = 96},
     {.modules = 11, .gil = 14, .frame = 23, .ident = 24, .tid = 25, .owner = 33, .bytecode = 43}},
    {{SINCE_3_14, .minor = 14, .type_shared_keys = 880},
     {.modules = 12,
      .gil = 15,
      .frame = 26,
      .ident = 27,
      .tid = 28,
      .owner = 36,
      .code_copy = 38,
      .bytecode = 48}},
    {{SINCE_3_14, .minor = 15, .type_shared_keys = 888},
     {.modules = 12,
      .gil = 15,
      .frame = 26,
      .ident = 30,
      .tid = 31,
      .owner = 44,
      .code_copy = 46,
      .bytecode = 56}},
};

static bool read_table(struct target *target, struct table_positions at, struct py_layout *layout)
{
    uint64_t table[TABLE_WORDS];
    if (!target_read(target, layout->runtime, table, sizeof table) ||
        memcmp(table, "xdebugpy", sizeof *table) != 0)
        return false;
    layout->free_threaded = table[TABLE_FREE_THREADED];
    layout->runtime_interpreters = table[TABLE_INTERPRETERS];
    layout->interpreter_next = table[TABLE_NEXT_INTERPRETER];
    layout->interpreter_threads = table[TABLE_THREADS];
    layout->interpreter_gil = table[at.gil];
    layout->interpreter_modules = table[at.modules];
    layout->thread_frame = table[at.frame];
    layout->thread_ident = table[at.ident];
    layout->thread_tid = table[at.tid];
    layout->frame_owner = table[at.owner];
    layout->frame_code_copy = at.code_copy ? table[at.code_copy] : 0;
    layout->code_bytecode =
        table[at.bytecode] - (layout->free_threaded ? PY_FREE_THREADED_HEADER_GROWTH : 0);
    return true;
}

const struct mapping *py_interpreter_by_name(struct target *target)
{
    return target_find_mapping(target, "libpython[23].*.so*")
               ?: target_find_mapping(target, "python[23]*");
}

/* The interpreter keeps its state in a section of its own, so that debuggers can find it in a file
 * of any name. Versions that have none are known by name, only to say that they cannot be read. */
static const struct mapping *find_interpreter(struct look_context *look)
{
    size_t count;
    const struct mapping *mappings = target_mappings(look->target, &count);
    FOR_EACH(mapping, mappings, count)
        if (mapping->executable && stacks_has_section(look->stacks, mapping, ".PyRuntime"))
            return mapping;
    return py_interpreter_by_name(look->target);
}

/* Py_Version is PY_VERSION_HEX. Layouts change until a version's first release candidate. */
static bool is_settled(uint32_t version)
{
    enum { CANDIDATE = 0xc };
    return version >> 24 == 3 && (version >> 4 & 0xf) >= CANDIDATE;
}

enum py_presence py_find_layout(struct look_context *look, struct py_layout *layout)
{
    const struct mapping *mapping = find_interpreter(look);
    if (!mapping)
        return PY_ABSENT;
    *layout = (struct py_layout){0};
    uint32_t number = 0;
    uint64_t address = stacks_find_symbol(look->stacks, mapping, "Py_Version", NULL);
    if (!address || !target_read(look->target, address, &number, sizeof number))
        return stacks_find_symbol(look->stacks, mapping, "Py_Initialize", NULL) ? PY_UNREADABLE
                                                                                : PY_ABSENT;
    layout->minor = (uint8_t)(number >> 16);
    FOR_EACH(version, versions, COUNT_OF(versions)) {
        if (version->layout.minor != layout->minor || !is_settled(number))
            continue;
        *layout = version->layout;
        layout->runtime = stacks_find_symbol(look->stacks, mapping, "_PyRuntime", NULL);
        if (!layout->runtime ||
            (version->table.frame && !read_table(look->target, version->table, layout)))
            break;
        /* Free-threaded builds gave the bits before a string's kind a byte of their own in 3.14. */
        layout->string_kind_bit = layout->free_threaded && layout->minor >= 14 ? 8 : 2;
        return PY_READABLE;
    }
    return PY_UNREADABLE;
}
