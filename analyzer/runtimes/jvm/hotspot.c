#include "runtimes/jvm/hotspot.h"

#include "base/macros.h"
#include "base/scoped.h"
#include "runtimes/managed/cursor.h"

#include <ctype.h>
#include <libiberty/libiberty.h>

enum {
    MARK_BYTES = 8,
    COMPACT_CLASS_SHIFT = 42, /* in the mark word */
    METADATA_ARRAY_DATA_AT = 4,
    MAX_FIELDS = 1024,
    MAX_FIELD_TABLE_BYTES = 64 * 1024,
    MAX_TEXT_BYTES = 512,
    ACCESS_STATIC = 0x8,
    THREAD_IN_NATIVE = 4,
};

static uint64_t class_address(struct heap *heap, uint64_t object)
{
    const struct hotspot *vm = (struct hotspot *)heap;
    if (vm->flags[VM_COMPRESSED_CLASSES] == FLAG_OFF)
        return heap_pointer(heap, object + MARK_BYTES);
    uint64_t narrow = vm->flags[VM_COMPACT_HEADERS] == FLAG_ON
                          ? heap_pointer(heap, object) >> COMPACT_CLASS_SHIFT
                          : heap_number(heap, object + MARK_BYTES, sizeof(uint32_t));
    return narrow ? vm->class_base + (narrow << vm->class_shift) : 0;
}

static char *read_text(struct heap *heap, struct arena *arena, uint64_t address, uint64_t length)
{
    char text[MAX_TEXT_BYTES] = {0};
    if (!length || length >= sizeof text || !target_read(heap->target, address, text, length))
        return NULL;
    return arena_strdup(arena, text);
}

static const char *read_symbol(struct hotspot *vm, uint64_t pointer_at)
{
    struct heap *heap = &vm->heap;
    uint64_t symbol = heap_pointer(heap, pointer_at);
    return read_text(heap, &heap->arena, symbol + vm->structs.symbol_text,
                     heap_number(heap, symbol + vm->structs.symbol_length, sizeof(uint16_t)));
}

struct declaration {
    uint64_t name, signature; /* in the constant pool */
    uint64_t offset, access;
};

/* HotSpot's UNSIGNED5: up to five bytes, none zero, of which all but the last are large. */
static uint64_t next_unsigned5(struct cursor *stream)
{
    enum { MAX_BYTES = 5, FIRST_LARGE = 192, BITS_PER_BYTE = 6 };
    uint64_t sum = 0, byte = FIRST_LARGE;
    for (int i = 0; i < MAX_BYTES && byte >= FIRST_LARGE; i++) {
        byte = cursor_number(stream, 1);
        sum += (byte - 1) << (i * BITS_PER_BYTE);
    }
    return sum;
}

static struct declaration next_in_stream(struct cursor *stream)
{
    enum { HAS_INITIALIZER = 1 << 0, IS_GENERIC = 1 << 2, IS_CONTENDED = 1 << 4 };
    struct declaration field;
    field.name = next_unsigned5(stream);
    field.signature = next_unsigned5(stream);
    field.offset = next_unsigned5(stream);
    field.access = next_unsigned5(stream);
    uint64_t extras = next_unsigned5(stream) & (HAS_INITIALIZER | IS_GENERIC | IS_CONTENDED);
    for (int i = __builtin_popcountll(extras); i > 0; i--)
        next_unsigned5(stream);
    return field;
}

static struct declaration next_in_array(struct cursor *array)
{
    enum { TAG_BITS = 2 };
    struct declaration field;
    field.access = cursor_number(array, sizeof(uint16_t));
    field.name = cursor_number(array, sizeof(uint16_t));
    field.signature = cursor_number(array, sizeof(uint16_t));
    cursor_take(array, sizeof(uint16_t)); /* the initial value */
    field.offset = cursor_number(array, sizeof(uint32_t)) >> TAG_BITS;
    return field;
}

static void add_field(struct hotspot *vm, struct type *type, struct declaration declared)
{
    static const uint8_t SIZES[UINT8_MAX + 1] = {
        ['Z'] = 1, ['B'] = 1, ['S'] = 2, ['C'] = 2, ['I'] = 4, ['J'] = 8};
    if (declared.access & ACCESS_STATIC)
        return;
    uint64_t constants = heap_pointer(&vm->heap, type->address + vm->structs.class_constants) +
                         vm->structs.constants_size;
    const char *name = read_symbol(vm, constants + declared.name * sizeof(uint64_t));
    const char *signature = read_symbol(vm, constants + declared.signature * sizeof(uint64_t));
    if (name && signature)
        type->fields[type->field_count++] =
            (struct field){.name = name,
                           .offset = declared.offset,
                           .size = SIZES[(uint8_t)*signature],
                           .is_reference = *signature == 'L' || *signature == '['};
}

static void read_fields(struct hotspot *vm, struct type *type)
{
    struct heap *heap = &vm->heap;
    const struct vm_structs *structs = &vm->structs;
    bool streamed = structs->class_field_stream != 0;
    uint64_t table = heap_pointer(heap, type->address + (streamed ? structs->class_field_stream
                                                                  : structs->class_field_array));
    uint64_t size = heap_number(heap, table, sizeof(uint32_t)) * (streamed ? 1 : sizeof(uint16_t));
    if (size > MAX_FIELD_TABLE_BYTES)
        return;
    SCOPED_FREE void *bytes = xmalloc(size);
    if (!target_read(heap->target, table + METADATA_ARRAY_DATA_AT, bytes, size))
        return;

    struct cursor cursor = cursor_of(bytes, size);
    uint64_t count =
        streamed ? next_unsigned5(&cursor)
                 : heap_number(heap, type->address + structs->class_field_count, sizeof(uint16_t));
    if (streamed)
        next_unsigned5(&cursor); /* the JVM's own fields, which follow */
    count = MIN(count, MAX_FIELDS);
    type->fields = ARENA_ARRAY(&heap->arena, struct field, count);
    for (uint64_t i = 0; i < count && !cursor.failed; i++)
        add_field(vm, type, streamed ? next_in_stream(&cursor) : next_in_array(&cursor));
}

/* Negative for an array, and then its third byte is the size of the header. */
static int32_t layout_of(struct hotspot *vm, const struct type *type)
{
    return (int32_t)heap_number(&vm->heap, type->address + vm->structs.class_layout,
                                sizeof(int32_t));
}

static uint8_t array_header_size(int32_t layout)
{
    return (uint32_t)layout >> (2 * NBBY);
}

static uint64_t describe_class(struct heap *heap, struct type *type)
{
    struct hotspot *vm = (struct hotspot *)heap;
    type->name = read_symbol(vm, type->address + vm->structs.class_name);
    if (!type->name)
        return 0;
    int32_t layout = layout_of(vm, type);
    if (layout > 0)
        read_fields(vm, type);
    else if (matches(type->name, "\\[[L[]*"))
        type->elements_at = array_header_size(layout);
    return heap_pointer(heap, type->address + vm->structs.class_super);
}

static uint8_t read_shift(struct heap *heap, uint64_t address)
{
    enum { MAX_SHIFT = 31 };
    return heap_number(heap, address, 1) & MAX_SHIFT;
}

bool hotspot_learn(struct hotspot *vm, struct stacks *stacks, struct error *error)
{
    struct heap *heap = &vm->heap;
    const struct vm_structs *structs = &vm->structs;
    const struct mapping *library = target_find_mapping(heap->target, "libjvm.so");
    if (!library || !vm_structs_read(&vm->structs, heap, stacks, library))
        return fail(error, "this JVM is not HotSpot, or its library cannot be read");
    vm_flags_read(structs, heap, vm->flags);
    if (vm->flags[VM_ZGC] == FLAG_ON)
        return fail(error, "under ZGC, references cannot be followed from outside");
    if (!(structs->thread_list || structs->thread_next) || !structs->thread_os ||
        !structs->constants_size || !(structs->class_field_array || structs->class_field_stream) ||
        !structs->class_shift || !structs->reference_shift ||
        vm->flags[VM_COMPRESSED_REFERENCES] == FLAG_MISSING)
        return fail(error, "the layout of this JVM's memory is unknown (JDK 8 to 25 are known)");

    heap->type_address = class_address;
    heap->describe = describe_class;
    if (vm->flags[VM_COMPRESSED_REFERENCES] == FLAG_ON) {
        heap->reference_size = sizeof(uint32_t);
        heap->reference_base = heap_pointer(heap, structs->reference_base);
        heap->reference_shift = read_shift(heap, structs->reference_shift);
    }
    vm->class_base = heap_pointer(heap, structs->class_base);
    vm->class_shift = read_shift(heap, structs->class_shift);
    heap->length_at = MARK_BYTES;
    if (vm->flags[VM_COMPACT_HEADERS] != FLAG_ON)
        heap->length_at +=
            vm->flags[VM_COMPRESSED_CLASSES] == FLAG_OFF ? sizeof(uint64_t) : sizeof(uint32_t);
    return true;
}

static struct thread *thread_at(struct hotspot *vm, struct snapshot *snapshot, uint64_t address)
{
    uint64_t os_thread = heap_pointer(&vm->heap, address + vm->structs.thread_os);
    return snapshot_thread(
        snapshot,
        (pid_t)heap_number(&vm->heap, os_thread + vm->structs.os_thread_id, sizeof(pid_t)));
}

struct thread *hotspot_thread_of(struct hotspot *vm, struct snapshot *snapshot,
                                 struct object thread)
{
    uint64_t address = object_number(thread, "eetop");
    return address ? thread_at(vm, snapshot, address) : NULL;
}

static struct java_thread read_thread(struct hotspot *vm, struct snapshot *snapshot,
                                      uint64_t address)
{
    struct heap *heap = &vm->heap;
    const struct vm_structs *structs = &vm->structs;
    uint64_t object = heap_pointer(heap, address + structs->thread_object);
    uint64_t state = heap_number(heap, address + structs->thread_state, sizeof(uint32_t));
    return (struct java_thread){
        .thread = thread_at(vm, snapshot, address),
        .object =
            object_at(heap, structs->thread_object_is_handle ? heap_pointer(heap, object) : object),
        .in_native_code = state == THREAD_IN_NATIVE,
    };
}

/* The JavaThread at `index`, given the one before it; 0 past the last. */
static uint64_t next_thread(struct hotspot *vm, uint64_t list, uint64_t index, uint64_t previous)
{
    struct heap *heap = &vm->heap;
    const struct vm_structs *structs = &vm->structs;
    if (!structs->thread_list)
        return heap_pointer(heap, index ? previous + structs->thread_next : structs->first_thread);
    if (index >= heap_number(heap, list + structs->thread_list_length, sizeof(uint32_t)))
        return 0;
    return heap_pointer(heap, heap_pointer(heap, list + structs->thread_list_items) +
                                  index * sizeof(uint64_t));
}

static int compare_threads(const void *a, const void *b)
{
    const struct java_thread *first = a, *second = b;
    return (first->thread > second->thread) - (first->thread < second->thread);
}

struct java_thread *hotspot_threads(struct hotspot *vm, struct snapshot *snapshot, size_t *count)
{
    struct java_thread *threads =
        ARENA_ARRAY(&snapshot->arena, struct java_thread, snapshot->thread_count);
    uint64_t list = heap_pointer(&vm->heap, vm->structs.thread_list), address = 0;
    *count = 0;
    /* The list may hold threads that have started since the snapshot was taken. */
    for (uint64_t i = 0; i < 2 * snapshot->thread_count && *count < snapshot->thread_count; i++) {
        if (!(address = next_thread(vm, list, i, address)))
            break;
        struct java_thread thread = read_thread(vm, snapshot, address);
        if (thread.thread && object_field_address(thread.object, "eetop"))
            threads[(*count)++] = thread;
    }
    qsort(threads, *count, sizeof *threads, compare_threads);
    return threads;
}

const char *hotspot_text(struct hotspot *vm, struct arena *arena, struct object string)
{
    struct object bytes = object_get(string, "value");
    if (!bytes.type || !object_field_address(string, "coder") || object_number(string, "coder"))
        return NULL;
    const char *text =
        read_text(&vm->heap, arena, bytes.address + array_header_size(layout_of(vm, bytes.type)),
                  heap_number(&vm->heap, bytes.address + vm->heap.length_at, sizeof(uint32_t)));
    for (const char *letter = text; letter && *letter; letter++)
        if (!isascii(*letter))
            return NULL;
    return text;
}
