#include "capture/runtimes/python/objects.h"

#include "base/macros.h"
#include "capture/runtimes/pattern.h"

enum {
    WORD = sizeof(uint64_t),
    ITEMS_LIMIT = 1 << 28,
    NAMES_LIMIT = 4096,
    WRAPPERS_LIMIT = 8,

    TYPE_BASIC_SIZE = 32,
    TYPE_FLAGS = 168,
    TYPE_MEMBERS = 240,
    TYPE_DICT_OFFSET = 288,
    HAS_INLINE_VALUES = 1 << 2,
    HAS_MANAGED_DICT = 1 << 4,
    IS_COLLECTED = 1 << 14,
    IS_CLASS_BIT = 31,

    LIST_ITEMS = 24,
    SET_MASK = 32,
    SET_TABLE = 40,
    DICT_KEYS = 32,
    DICT_VALUES = 40,
    CELL_CONTENT = 16,
    METHOD_FUNCTION = 16,
    METHOD_SELF = 24, /* of a built-in one too */
    FUNCTION_CODE = 48,
    FUNCTION_CLOSURE = 72,
};

/* PyDictKeysObject, up to its hash index, which the entries follow. */
struct keys_header {
    int64_t references;
    uint8_t log2_size, log2_index_bytes, has_only_strings;
    uint32_t version;
    uint64_t usable, entries;
};

/* PyMemberDef. */
struct member_definition {
    uint64_t name, type, offset, flags, doc;
};

static struct py_items run_of(uint64_t first, uint64_t count, size_t stride)
{
    return (struct py_items){first, first && count <= ITEMS_LIMIT ? count : 0, stride};
}

py_ref py_item(struct py_heap *heap, struct py_items items, size_t index)
{
    return index < items.count ? py_word(heap, items.first + index * items.stride) : 0;
}

int py_find_string(struct py_heap *heap, struct py_items items, const char *ascii)
{
    for (size_t i = 0; i < MIN(items.count, NAMES_LIMIT) && heap->reads_left > 0; i++)
        if (py_string_is(heap, py_item(heap, items, i), ascii))
            return (int)i;
    return -1;
}

/* An entry is a key and a value, after a hash unless all keys are strings. */
static struct py_items keys_in(struct py_heap *heap, uint64_t keys)
{
    enum { LOG2_INDEX_LIMIT = 40 };
    struct keys_header header;
    if (!py_read(heap, keys, &header, sizeof header) || header.log2_index_bytes > LOG2_INDEX_LIMIT)
        return (struct py_items){0};
    size_t hash_size = header.has_only_strings ? 0 : WORD;
    uint64_t entries = keys + sizeof header + (UINT64_C(1) << header.log2_index_bytes);
    return run_of(entries + hash_size, header.entries, hash_size + 2 * sizeof(py_ref));
}

/* The values of an instance whose keys are shared with the rest of its class. */
static struct py_items split_values(const struct py_heap *heap, uint64_t values, size_t count)
{
    return run_of(values + (heap->layout.attributes == PY_VALUES_INLINE ? WORD : 0), count, WORD);
}

struct py_items py_dict_values(struct py_heap *heap, py_ref dict)
{
    if (!py_is_instance(heap, dict, "dict"))
        return (struct py_items){0};
    struct py_items keys = keys_in(heap, py_field(heap, dict, DICT_KEYS));
    uint64_t values = py_field(heap, dict, DICT_VALUES);
    return values ? split_values(heap, values, keys.count)
                  : run_of(keys.first + WORD, keys.count, keys.stride);
}

int32_t py_dict_length(struct py_heap *heap, py_ref dict)
{
    return (int32_t)py_field(heap, dict, PY_SIZE_FIELD);
}

struct py_items py_items(struct py_heap *heap, py_ref container)
{
    uint64_t size = py_field(heap, container, PY_SIZE_FIELD);
    if (py_is(heap, container, "tuple"))
        return run_of(py_field_address(heap, container, heap->layout.tuple_items), size, WORD);
    if (py_is(heap, container, "list"))
        return run_of(py_field(heap, container, LIST_ITEMS), size, WORD);
    if (py_is(heap, container, "set"))
        return run_of(py_field(heap, container, SET_TABLE), py_field(heap, container, SET_MASK) + 1,
                      2 * sizeof(py_ref));
    if (py_is_instance(heap, container, "dict"))
        return keys_in(heap, py_field(heap, container, DICT_KEYS));
    return (struct py_items){0};
}

/* An instance has its attributes in a dict, or as bare values beside its class's keys. */
struct attribute_store {
    py_ref dict;
    uint64_t values;
};

static uint64_t word_before(struct py_heap *heap, py_ref object, size_t words)
{
    return py_word(heap, object - words * WORD);
}

static struct attribute_store find_store(struct py_heap *heap, py_ref object, py_ref type)
{
    uint64_t flags = py_field(heap, type, TYPE_FLAGS);
    if (!(flags & HAS_MANAGED_DICT)) {
        int64_t offset = (int64_t)py_field(heap, type, TYPE_DICT_OFFSET);
        return (struct attribute_store){.dict = offset > 0 ? py_word(heap, object + offset) : 0};
    }
    /* Two words for the collector come between, except in a free-threaded build. */
    uint64_t managed = word_before(heap, object, heap->layout.free_threaded ? 1 : 3);
    struct attribute_store store = {.dict = managed};
    if (heap->layout.attributes == PY_VALUES_BEFORE_OBJECT)
        store.values = word_before(heap, object, 4);
    else if (heap->layout.attributes == PY_VALUES_TAGGED && managed & 1)
        store = (struct attribute_store){.values = managed + 1};
    else if (heap->layout.attributes == PY_VALUES_INLINE && flags & HAS_INLINE_VALUES)
        store.values = object + py_field(heap, type, TYPE_BASIC_SIZE);
    return store;
}

struct py_attributes py_attributes(struct py_heap *heap, py_ref object)
{
    py_ref type = py_type(heap, object);
    struct attribute_store store = find_store(heap, object, type);
    if (store.dict)
        return (struct py_attributes){py_items(heap, store.dict), py_dict_values(heap, store.dict)};
    if (!store.values)
        return (struct py_attributes){0};
    struct py_items names = keys_in(heap, py_field(heap, type, heap->layout.type_shared_keys));
    return (struct py_attributes){names, split_values(heap, store.values, names.count)};
}

/* Moves on to the next of a class's __slots__, or of the members that it has in C. */
static bool next_member(struct py_heap *heap, uint64_t *at, struct member_definition *member)
{
    enum { OBJECT = 6, OBJECT_OR_UNSET = 16 };
    while (py_read(heap, *at, member, sizeof *member) && member->name) {
        *at += sizeof *member;
        if ((uint32_t)member->type == OBJECT || (uint32_t)member->type == OBJECT_OR_UNSET)
            return true;
    }
    return false;
}

static py_ref from_slots(struct py_heap *heap, py_ref object, py_ref type, const char *name)
{
    struct member_definition member;
    for (uint64_t at = py_field(heap, type, TYPE_MEMBERS); next_member(heap, &at, &member);)
        if (py_c_string_is(heap, member.name, name))
            return py_word(heap, object + member.offset);
    return 0;
}

py_ref py_attribute(struct py_heap *heap, py_ref object, const char *name)
{
    py_ref type = py_type(heap, object);
    struct py_attributes all = py_attributes(heap, object);
    py_ref value = py_item(heap, all.values, py_find_string(heap, all.names, name));
    for (int i = 0; !value && type && i < PY_BASES_LIMIT; i++, type = py_base_type(heap, type))
        value = from_slots(heap, object, type, name);
    return value;
}

static py_ref value_named(struct py_heap *heap, struct py_attributes all, py_ref name)
{
    for (size_t i = 0; name && i < MIN(all.names.count, NAMES_LIMIT); i++)
        if (py_item(heap, all.names, i) == name)
            return py_item(heap, all.values, i);
    return 0;
}

py_ref py_attribute_named(struct py_heap *heap, py_ref object, py_ref name)
{
    return value_named(heap, py_attributes(heap, object), name);
}

py_ref py_dict_value_named(struct py_heap *heap, py_ref dict, py_ref name)
{
    return value_named(
        heap, (struct py_attributes){py_items(heap, dict), py_dict_values(heap, dict)}, name);
}

py_ref py_dict_value(struct py_heap *heap, py_ref dict, const char *key)
{
    return py_item(heap, py_dict_values(heap, dict),
                   py_find_string(heap, py_items(heap, dict), key));
}

const char *py_attribute_name(struct py_heap *heap, struct arena *arena, py_ref object,
                              py_ref value, const char *pattern)
{
    struct py_attributes all = py_attributes(heap, object);
    for (size_t i = 0; i < MIN(all.names.count, NAMES_LIMIT); i++) {
        py_ref name = py_item(heap, all.values, i) == value ? py_item(heap, all.names, i) : 0;
        if (matches(py_string(heap, arena, name), pattern))
            return py_string(heap, arena, name);
    }
    struct member_definition member;
    char name[PY_NAME_LIMIT];
    for (uint64_t at = py_field(heap, py_type(heap, object), TYPE_MEMBERS);
         next_member(heap, &at, &member);)
        if (py_word(heap, object + member.offset) == value &&
            target_read_text(heap->target, member.name, name, sizeof name) &&
            matches(name, pattern))
            return arena_strdup(arena, name);
    return NULL;
}

bool py_has_parts(struct py_heap *heap, py_ref object)
{
    uint64_t flags = py_field(heap, py_type(heap, object), TYPE_FLAGS);
    return flags & IS_COLLECTED && !(flags >> IS_CLASS_BIT & 1);
}

py_ref py_unwrap_cell(struct py_heap *heap, py_ref object)
{
    return py_is(heap, object, "cell") ? py_field(heap, object, CELL_CONTENT) : object;
}

py_ref py_bound_to(struct py_heap *heap, py_ref callable)
{
    bool is_bound = py_is(heap, callable, "method") ||
                    py_is_instance(heap, callable, "builtin_function_or_method");
    return is_bound ? py_field(heap, callable, METHOD_SELF) : 0;
}

py_ref py_function_code(struct py_heap *heap, py_ref function)
{
    return py_is(heap, function, "function") ? py_field(heap, function, FUNCTION_CODE) : 0;
}

bool py_function_is(struct py_heap *heap, py_ref function, const char *qualified_name)
{
    py_ref name = py_field(heap, py_function_code(heap, function), PY_CODE_QUALNAME);
    return py_string_is(heap, name, qualified_name);
}

static struct py_items py_closure(struct py_heap *heap, py_ref function)
{
    bool is_function = py_function_code(heap, function);
    return py_items(heap, is_function ? py_field(heap, function, FUNCTION_CLOSURE) : 0);
}

size_t py_parts(struct py_heap *heap, py_ref object, py_ref *parts, size_t limit)
{
    if (py_is(heap, object, "module") || py_is_instance(heap, object, "AbstractEventLoop") ||
        py_is_instance(heap, object, "_asyncio.Future"))
        return 0; /* these lead to the whole program */
    size_t count = 0;
    const struct py_items runs[] = {py_dict_values(heap, object), py_items(heap, object),
                                    py_closure(heap, object), py_attributes(heap, object).values};
    FOR_EACH(run, runs, COUNT_OF(runs))
        for (size_t i = 0; i < MIN(run->count, limit) && count < limit; i++)
            if ((parts[count] = py_item(heap, *run, i)))
                count++;
    if (count < limit && (parts[count] = py_bound_to(heap, object)))
        count++;
    /* A function's members lead to all of its module. */
    py_ref type = py_function_code(heap, object) ? 0 : py_type(heap, object);
    struct member_definition member;
    for (int i = 0; type && i < PY_BASES_LIMIT; i++, type = py_base_type(heap, type))
        for (uint64_t at = py_field(heap, type, TYPE_MEMBERS);
             count < limit && next_member(heap, &at, &member);)
            if ((parts[count] = py_word(heap, object + member.offset)))
                count++;
    return count;
}

py_ref py_closure_variable(struct py_heap *heap, py_ref function, const char *name)
{
    py_ref code = py_function_code(heap, function);
    struct py_items names = py_items(heap, py_field(heap, code, PY_CODE_LOCAL_NAMES));
    struct py_items cells = py_closure(heap, function);
    /* The shared variables are the last of its locals. */
    int index = py_find_string(heap, names, name);
    return index < 0
               ? 0
               : py_unwrap_cell(heap, py_item(heap, cells, index + cells.count - names.count));
}

static py_ref unwrap_call(struct py_heap *heap, py_ref callable)
{
    if (py_is(heap, callable, "method"))
        return py_field(heap, callable, METHOD_FUNCTION);
    if (!py_is(heap, callable, "functools.partial"))
        return 0;
    py_ref inner = py_attribute(heap, callable, "func");
    if (py_is(heap, py_bound_to(heap, inner), "_contextvars.Context"))
        return py_item(heap, py_items(heap, py_attribute(heap, callable, "args")), 0);
    return inner;
}

py_ref py_innermost_function(struct py_heap *heap, py_ref callable)
{
    for (int i = 0; i < WRAPPERS_LIMIT; i++) {
        py_ref inner = unwrap_call(heap, callable);
        if (!inner)
            break;
        callable = inner;
    }
    return callable;
}

const char *py_callable_name(struct py_heap *heap, struct arena *arena, py_ref callable)
{
    py_ref code = py_function_code(heap, py_innermost_function(heap, callable));
    return py_string(heap, arena, py_field(heap, code, PY_CODE_QUALNAME));
}
