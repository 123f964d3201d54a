#include "capture/runtimes/python/bytecode.h"

#include "base/macros.h"
#include "capture/runtimes/python/caches.h"

/* An instruction may have been replaced by a specialised form. So each kind is a set of opcodes.
 * Its size is in units, with its cache. */
struct instruction_kind {
    const char *opcodes;
    uint8_t size;
    uint8_t flag_bits; /* below the index in its argument */
};

struct instruction_set {
    struct instruction_kind attribute, method, global, local, second_of_two_locals, jump_back,
        extension;
};

/* From each version's `dis._all_opmap` and `opcode._inline_cache_entries`. */
static const struct instruction_set SETS[] = {
    [11] = {{"\x27\x28\x29\x2a\x2b\x6a", 5, 0},
            {"\x38\x39\x3a\x3b\x3e\x3f\xa0", 11, 0},
            {"\x2f\x30\x37\x74", 6, 1},
            {"\x7c\x89", 1, 0},
            {"", 1, 0},
            {"\x26\x8c\xad\xae\xaf\xb0", 1, 0},
            {"\x22\x90", 1, 0}},
    [12] = {{"\x46\x48\x49\x4c\x4d\x4e\x4f\x50\x51\x52\x6a", 10, 1},
            {"", 1, 0},
            {"\x6f\x70\x74", 5, 1},
            {"\x7c\x7f\x89", 1, 0},
            {"", 1, 0},
            {"\x8c\xf6", 1, 0},
            {"\x90", 1, 0}},
    [13] = {{"\x52\xbf\xc0\xc1\xc2\xc3\xc4\xc5\xc6\xc7\xc8\xc9\xca", 10, 1},
            {"", 1, 0},
            {"\x5b\xcb\xcc", 5, 1},
            {"\x54\x55\x57", 1, 0},
            {"\x58\x6f", 1, 0},
            {"\x4d\xf9", 2, 0},
            {"\x47", 1, 0}},
    [14] = {{"\x50\xb1\xb2\xb3\xb4\xb5\xb6\xb7\xb8\xb9\xba\xbb\xbc\xbd", 10, 1},
            {"", 1, 0},
            {"\x5c\xc0\xc1", 5, 1},
            {"\x53\x54\x56\x58", 1, 0},
            {"\x57\x59\x71", 1, 0},
            {"\x4b\xaf\xb0\xfd", 2, 0},
            {"\x45", 1, 0}},
    [15] = {{"\x4f\xb7\xb8\xb9\xba\xbb\xbc\xbd\xbe\xbf\xc0\xc1\xc2\xc3", 10, 1},
            {"", 1, 0},
            {"\x5b\xc4\xc5", 5, 1},
            {"\x52\x53\x55\x57", 1, 0},
            {"\x56\x58\x70", 1, 0},
            {"\x4a\xb5\xb6\xfc", 2, 0},
            {"\x43", 1, 0}},
};

enum { UNITS_LIMIT = 4096, ATTRIBUTES_LIMIT = 6 };

struct bytecode_reader {
    struct py_heap *heap;
    const struct py_frame *frame;
    const struct instruction_set *set;
    struct py_items names, local_names;
    struct py_unit units[UNITS_LIMIT];
    long count;
};

/* The index in the argument of the instruction at `at`, or -1 if that is of another kind. */
static long index_at(const struct bytecode_reader *code, long at, struct instruction_kind kind)
{
    if (at < 0 || !py_is_among(kind.opcodes, code->units[at].opcode))
        return -1;
    long argument = code->units[at].argument;
    if (at > 0 && py_is_among(code->set->extension.opcodes, code->units[at - 1].opcode))
        argument |= code->units[at - 1].argument << NBBY;
    return argument >> kind.flag_bits;
}

static long local_at(const struct bytecode_reader *code, long at)
{
    enum { SECOND_MASK = 15 };
    long both = index_at(code, at, code->set->second_of_two_locals);
    return both < 0 ? index_at(code, at, code->set->local) : both & SECOND_MASK;
}

/* The value of the dotted name whose instructions end just before `end`. A cache that could not be
 * cleared hardly looks like an instruction that leads to an object, so longer kinds come first. */
static py_ref evaluate(const struct bytecode_reader *code, long end, int attributes_left)
{
    struct py_heap *heap = code->heap;
    const struct instruction_set *set = code->set;
    long at = end - set->attribute.size;
    py_ref name = py_item(heap, code->names, index_at(code, at, set->attribute)), value = 0;
    if (name && attributes_left)
        value = py_attribute_named(heap, evaluate(code, at, attributes_left - 1), name);
    name = py_item(heap, code->names, index_at(code, end - set->global.size, set->global));
    if (!value && name)
        value = py_dict_value_named(heap, py_globals(heap, code->frame), name);
    return value
               ?: py_slot_item(heap, py_slots(heap, code->frame, PY_LOCALS),
                               local_at(code, end - 1));
}

static bool names_a_call(struct py_heap *heap, py_ref name, struct queue_call *call)
{
    static const struct {
        const char *name;
        int kind;
    } METHODS[] = {{"get", QUEUE_TAKE},     {"get_nowait", QUEUE_TAKE},   {"popleft", QUEUE_TAKE},
                   {"put", QUEUE_GIVE},     {"put_nowait", QUEUE_GIVE},   {"append", QUEUE_GIVE},
                   {"release", QUEUE_GIVE}, {"task_done", QUEUE_END_TASK}};
    FOR_EACH(method, METHODS, name ? COUNT_OF(METHODS) : 0) {
        call->kind = method->kind;
        if (py_string_is(heap, name, method->name))
            return true;
    }
    return false;
}

static py_ref receiver_at(const struct bytecode_reader *code, long at, struct queue_call *call)
{
    struct py_heap *heap = code->heap;
    long local = local_at(code, at);
    if (names_a_call(heap, py_item(heap, code->local_names, local), call))
        return py_slot_subject(heap, py_slots(heap, code->frame, PY_LOCALS), local);
    long index =
        MAX(index_at(code, at, code->set->attribute), index_at(code, at, code->set->method));
    py_ref name = py_item(heap, code->names, index);
    if (!names_a_call(heap, name, call))
        return 0;
    py_ref object = evaluate(code, at, ATTRIBUTES_LIMIT);
    return py_bound_to(heap, py_attribute_named(heap, object, name)) ?: object;
}

size_t py_queue_calls(struct py_heap *heap, const struct py_frame *frame, enum py_code_part part,
                      struct queue_call calls[PY_CALLS_LIMIT])
{
    bool in_loop = part == PY_ENCLOSING_LOOP;
    py_ref object = frame->code->address;
    uint64_t count = py_field(heap, object, PY_SIZE_FIELD);
    struct bytecode_reader code = {
        .heap = heap,
        .frame = frame,
        .set = &SETS[heap->layout.minor],
        .names = py_items(heap, py_field(heap, object, PY_CODE_NAMES)),
        .local_names = py_items(heap, py_field(heap, object, PY_CODE_LOCAL_NAMES)),
        .count = (long)MIN(count, UNITS_LIMIT),
    };
    if (frame->position >= (uint64_t)code.count ||
        !py_read(heap, py_field_address(heap, object, heap->layout.code_bytecode), code.units,
                 code.count * sizeof *code.units))
        return 0;
    py_clear_caches(heap->layout.minor, code.units, code.count);

    long position = (long)frame->position, first = in_loop ? code.count : position,
         last = in_loop ? 0 : code.count;
    for (long at = position; in_loop && at < code.count; at++) {
        long distance = index_at(&code, at, code.set->jump_back);
        long target = at + code.set->jump_back.size - distance;
        if (distance > 0 && target >= 0 && target <= position) {
            first = MIN(first, target);
            last = at;
        }
    }
    size_t found = 0;
    for (long at = first; at < last && found < PY_CALLS_LIMIT; at++) {
        calls[found].queue = receiver_at(&code, at, &calls[found]);
        found += calls[found].queue != 0;
    }
    return found;
}
