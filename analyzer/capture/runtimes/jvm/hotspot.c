#include "capture/runtimes/jvm/hotspot.h"

#include "base/hash.h"
#include "base/macros.h"
#include "base/scoped.h"
#include "capture/runtimes/managed/cursor.h"

#include <libiberty/libiberty.h>
#include <unistr.h>

enum {
    MARK_BYTES = 8,
    COMPACT_CLASS_SHIFT = 42, /* in the mark word */
    METADATA_ARRAY_DATA_AT = 4,
    MAX_FIELDS = 1024,
    MAX_FIELD_TABLE_BYTES = 64 * 1024,
    MAX_TEXT_BYTES = 512,
    ACCESS_STATIC = 0x8,
};

static uint64_t follow_coloured(struct heap *heap, uint64_t reference)
{
    return zgc_follow(&((struct hotspot *)heap)->zgc, heap, reference);
}

/* Under generational ZGC, the word may be older than the last collection, or point to a new object
 * in a page that this emptied. A moved object has left its class behind, or else garbage. */
struct object hotspot_variable(struct hotspot *vm, uint64_t word)
{
    struct object there = object_at(&vm->heap, word);
    if (!vm->zgc.structs)
        return there;
    struct object moved = object_at(&vm->heap, zgc_follow_variable(&vm->zgc, &vm->heap, word));
    return there.type && there.type != moved.type && vm->zgc.structs->good_mask ? there : moved;
}

uint64_t hotspot_handle(struct hotspot *vm, uint64_t handle)
{
    uint64_t reference = heap_pointer(&vm->heap, handle);
    return vm->heap.decode ? vm->heap.decode(&vm->heap, reference) : reference;
}

static uint64_t mirror_address(struct hotspot *vm, uint64_t class)
{
    uint64_t mirror = heap_pointer(&vm->heap, class + vm->structs.class_mirror);
    return vm->structs.mirror_is_handle ? hotspot_handle(vm, mirror) : mirror;
}

/* Only what lies in the heap is taken for an object, and only what has a mirror for a class. So
 * any word of a stack may be tried. */
static uint64_t class_address(struct heap *heap, uint64_t object)
{
    struct hotspot *vm = (struct hotspot *)heap;
    if (object % MARK_BYTES || object - vm->heap_start >= vm->heap_size)
        return 0;
    uint64_t class = heap_pointer(heap, object + MARK_BYTES);
    if (vm->flags[VM_COMPRESSED_CLASSES] != FLAG_OFF) {
        uint64_t narrow = vm->flags[VM_COMPACT_HEADERS] == FLAG_ON
                              ? heap_pointer(heap, object) >> COMPACT_CLASS_SHIFT
                              : (uint32_t) class;
        class = narrow ? vm->class_base + (narrow << vm->class_shift) : 0;
    }
    const struct type *known;
    HASH_FIND(hh, heap->types, &class, sizeof class, known);
    return known || (class % MARK_BYTES == 0 &&
                     mirror_address(vm, class) - vm->heap_start < vm->heap_size)
               ? class
               : 0;
}

static char *read_text(struct heap *heap, struct arena *arena, uint64_t address, uint64_t length)
{
    char text[MAX_TEXT_BYTES] = {0};
    if (!length || length >= sizeof text || !target_read(heap->target, address, text, length))
        return NULL;
    return arena_strdup(arena, text);
}

const char *hotspot_symbol(struct hotspot *vm, struct arena *arena, uint64_t symbol)
{
    struct heap *heap = &vm->heap;
    return read_text(heap, arena, symbol + vm->structs.symbol_text,
                     heap_number(heap, symbol + vm->structs.symbol_length, sizeof(uint16_t)));
}

static const char *read_symbol(struct hotspot *vm, uint64_t pointer_at)
{
    return hotspot_symbol(vm, &vm->heap.arena, heap_pointer(&vm->heap, pointer_at));
}

uint64_t hotspot_constant(struct hotspot *vm, uint64_t constants, uint16_t index)
{
    return heap_pointer(&vm->heap,
                        constants + vm->structs.constants_size + index * sizeof(uint64_t));
}

struct declaration {
    uint64_t name, signature; /* in the constant pool */
    uint64_t offset, access;
};

/* HotSpot's UNSIGNED5: up to five bytes, of which all but the last are large. */
uint32_t hotspot_next_number(struct cursor *stream, bool avoids_zero)
{
    enum { MAX_BYTES = 5, FIRST_LARGE = 192, BITS_PER_BYTE = 6 };
    uint64_t sum = 0, byte = FIRST_LARGE;
    for (int i = 0; i < MAX_BYTES && byte >= FIRST_LARGE; i++) {
        byte = cursor_number(stream, 1);
        sum += (byte - avoids_zero) << (i * BITS_PER_BYTE);
    }
    return sum;
}

static uint64_t next_unsigned5(struct cursor *stream)
{
    return hotspot_next_number(stream, true);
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
    uint64_t constants = heap_pointer(&vm->heap, type->address + vm->structs.class_constants);
    struct arena *arena = &vm->heap.arena;
    const char *name = hotspot_symbol(vm, arena, hotspot_constant(vm, constants, declared.name));
    const char *signature =
        hotspot_symbol(vm, arena, hotspot_constant(vm, constants, declared.signature));
    if (name && signature)
        type->fields[type->field_count++] =
            (struct field){.name = name,
                           .offset = declared.offset,
                           .size = SIZES[(uint8_t)*signature],
                           .is_reference = *signature == 'L' || *signature == '[',
                           .is_static = declared.access & ACCESS_STATIC};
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
    uint64_t hidden = streamed ? next_unsigned5(&cursor) : 0; /* the JVM's own, which follow */
    count = MIN(count, MAX_FIELDS);
    type->fields = ARENA_ARRAY(&heap->arena, struct field, count + 1);
    for (uint64_t i = 0; i < count && !cursor.failed; i++)
        add_field(vm, type, streamed ? next_in_stream(&cursor) : next_in_array(&cursor));
    if (!hidden || !matches(type->name, "@(java/lang/VirtualThread|jdk/internal/vm/StackChunk)"))
        return;
    struct field *last = &type->fields[type->field_count++];
    for (uint64_t i = 0; i < MIN(hidden, MAX_FIELDS); i++)
        *last = (struct field){.name = LAST_HIDDEN_FIELD, .offset = next_in_stream(&cursor).offset};
}

/* Negative for an array, and then its third byte is the size of the header. */
static int32_t layout_of(struct hotspot *vm, const struct type *type)
{
    return (int32_t)heap_number(&vm->heap, type->address + vm->structs.class_layout,
                                sizeof(int32_t));
}

uint32_t hotspot_instance_size(struct hotspot *vm, const struct type *type)
{
    return layout_of(vm, type) & -MARK_BYTES;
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

static bool is_layout_known(const struct hotspot *vm)
{
    const struct vm_structs *structs = &vm->structs;
    return (structs->thread_list || structs->thread_next) && structs->thread_os &&
           structs->constants_size && (structs->class_field_array || structs->class_field_stream) &&
           structs->class_shift && structs->reference_shift && structs->java_heap &&
           structs->thread_anchor && structs->interpreter && structs->body_size &&
           structs->code_pcs_offset && (structs->only_code_heap || structs->code_heaps) &&
           vm->flags[VM_COMPRESSED_REFERENCES] != FLAG_MISSING;
}

static bool learn_collector(struct hotspot *vm)
{
    struct heap *heap = &vm->heap;
    const struct vm_structs *structs = &vm->structs;
    uint64_t collector = heap_pointer(heap, structs->java_heap);
    uint64_t range = collector + structs->java_heap_range;
    vm->heap_start = heap_pointer(heap, range);
    vm->heap_size = heap_pointer(heap, range + sizeof(uint64_t)) * sizeof(uint64_t);
    if (vm->flags[VM_ZGC] != FLAG_ON)
        return true;
    bool is_old = vm->flags[VM_GENERATIONAL_ZGC] == FLAG_OFF;
    heap->decode = follow_coloured;
    bool is_known =
        zgc_learn(&vm->zgc, heap, is_old ? &structs->old_zgc : &structs->zgc, collector);
    vm->heap_start = vm->heap_size = vm->zgc.base;
    return is_known;
}

bool hotspot_learn(struct hotspot *vm, struct stacks *stacks, struct error *error)
{
    struct heap *heap = &vm->heap;
    const struct vm_structs *structs = &vm->structs;
    const struct mapping *library = target_find_mapping(heap->target, "libjvm.so");
    if (!library || !vm_structs_read(&vm->structs, heap, stacks, library))
        return fail(error, "this JVM is not HotSpot, or its library cannot be read");
    vm_flags_read(structs, heap, vm->flags);
    if (!is_layout_known(vm))
        return fail(error, "the layout of this JVM's memory is unknown");

    /* Up to JDK 8, HotSpot had version numbers of its own. */
    vm->version = structs->only_code_heap
                      ? OLDEST_JDK
                      : (int)heap_number(heap, structs->major_version, sizeof(int));
    if (!learn_collector(vm))
        return fail(error, "the layout of this JVM's ZGC is unknown");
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

uint64_t hotspot_epoch(struct hotspot *vm)
{
    uint64_t java_heap = heap_pointer(&vm->heap, vm->structs.java_heap);
    return hash_number(
        heap_number(&vm->heap, java_heap + vm->structs.collections, sizeof(uint32_t)),
        heap_pointer(&vm->heap, vm->zgc.colours_at));
}

const struct type *hotspot_boot_class(struct hotspot *vm, const char *name)
{
    enum { MAX_CLASSES = 100000 };
    struct heap *heap = &vm->heap;
    const struct vm_structs *structs = &vm->structs;
    struct search {
        uint64_t found, newest; /* that has been searched; the list starts with the newest */
    } *search = ID_TABLE_GET(&vm->boot_classes, hash_text(HASH_SEED, name), struct search);
    uint64_t loader =
        heap_pointer(heap, heap_pointer(heap, structs->thread_class) + structs->class_loader);
    uint64_t first = heap_pointer(heap, loader + structs->loader_classes), class = first;
    for (int i = 0; !search->found && class && class != search->newest && i < MAX_CLASSES; i++) {
        uint64_t symbol = heap_pointer(heap, class + structs->class_name);
        if (heap_number(heap, symbol + structs->symbol_length, sizeof(uint16_t)) == strlen(name) &&
            matches(hotspot_symbol(vm, &heap->arena, symbol), name))
            search->found = class;
        class = heap_pointer(heap, class + structs->class_next_loaded);
    }
    search->newest = first;
    return heap_type(heap, search->found);
}

struct object hotspot_mirror(struct hotspot *vm, const struct type *type)
{
    return object_at(&vm->heap, type ? mirror_address(vm, type->address) : 0);
}

struct object hotspot_static(struct hotspot *vm, const struct type *type, const char *name)
{
    for (; type; type = type->super)
        FOR_EACH(field, type->fields, type->field_count)
            if (field->is_static && field->is_reference && strcmp(field->name, name) == 0)
                return object_behind(&vm->heap, mirror_address(vm, type->address) + field->offset);
    return object_at(&vm->heap, 0);
}

uint64_t hotspot_list_item(struct hotspot *vm, uint64_t list, uint32_t index)
{
    if (index >= heap_number(&vm->heap, list, sizeof(uint32_t)))
        return 0;
    return heap_pointer(&vm->heap, list + (index + 1ull) * sizeof(uint64_t));
}

bool hotspot_implements(struct hotspot *vm, struct object object, const char *interface)
{
    enum { MAX_INTERFACES = 256 };
    uint64_t list =
        object.type ? heap_pointer(&vm->heap, object.type->address + vm->structs.class_interfaces)
                    : 0;
    uint64_t address;
    for (uint32_t i = 0; i < MAX_INTERFACES && (address = hotspot_list_item(vm, list, i)); i++) {
        const struct type *type = heap_type(&vm->heap, address);
        if (type && strcmp(type->name, interface) == 0)
            return true;
    }
    return false;
}

const char *hotspot_text(struct hotspot *vm, struct arena *arena, struct object string)
{
    struct object array = object_get(string, "value");
    if (!array.type)
        return NULL;
    /* From JDK 9 it is bytes, of Latin-1 or of UTF-16. */
    bool is_bytes = object_field_address(string, "coder") != 0;
    size_t width = is_bytes && !object_number(string, "coder") ? 1 : sizeof(uint16_t);
    size_t length = heap_number(&vm->heap, array.address + vm->heap.length_at, sizeof(uint32_t)) /
                    (is_bytes ? width : 1);
    uint64_t start = array.address + array_header_size(layout_of(vm, array.type));
    uint16_t units[MAX_TEXT_BYTES];
    if (!length || length > COUNT_OF(units))
        return NULL;
    for (size_t i = 0; i < length; i++)
        units[i] = heap_number(&vm->heap, start + i * width, width);
    size_t size;
    SCOPED_FREE uint8_t *text = u16_to_u8(units, length, NULL, &size);
    return text ? arena_printf(arena, "%.*s", (int)size, (const char *)text) : NULL;
}

void hotspot_each_reference(struct object object,
                            void (*visit)(void *context, struct object target), void *context)
{
    enum { MAX_ELEMENTS = 1024 };
    for (const struct type *type = object.type; type; type = type->super) {
        FOR_EACH(field, type->fields, type->field_count) {
            if (!field->is_reference || field->is_static)
                continue;
            struct object target = object_behind(object.heap, object.address + field->offset);
            if (target.type)
                visit(context, target);
        }
    }
    uint32_t length = object_length(object);
    for (uint32_t i = 0; i < MIN(length, MAX_ELEMENTS); i++) {
        struct object target = object_element(object, i);
        if (target.type)
            visit(context, target);
    }
}
