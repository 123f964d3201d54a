#include "capture/runtimes/dotnet/clr.h"

#include "base/macros.h"
#include "capture/runtimes/pattern.h"

enum {
    HEADER_BYTES = sizeof(uint64_t), /* an object begins with its method table */
    TABLE_MARK_BITS = 7,             /* which the collector sets there */
    MAX_FIELDS = 512,
};

/* CoreCLR's FieldDesc. */
struct field_description {
    uint64_t table;
    uint32_t row : 17, : 7, is_static : 1, : 7; /* .NET 8 has a hash above the row */
    uint32_t offset : 27, element_type : 5;
};

static uint64_t table_address(struct heap *heap, uint64_t object)
{
    return heap_pointer(heap, object) & ~(uint64_t)TABLE_MARK_BITS;
}

/* The instances of a generic type share one. 0 unless there is a method table at `table`. */
static uint64_t canonical_table(struct clr *clr, uint64_t table)
{
    uint64_t class = heap_pointer(&clr->heap, table + clr->contract.table_class);
    if (class & 1) {
        table = class - 1;
        class = heap_pointer(&clr->heap, table + clr->contract.table_class);
    }
    return class && heap_pointer(&clr->heap, class + clr->contract.class_table) == table ? table
                                                                                         : 0;
}

static struct field field_by(const struct metadata *metadata,
                             const struct field_description *description)
{
    enum {
        BOOLEAN = 2,
        CHAR,
        I1,
        U1,
        I2,
        U2,
        I4,
        U4,
        I8,
        U8,
        CLASS = 0x12,
        NATIVE_INT = 0x18,
        ELEMENT_TYPES = 32
    };
    static const uint8_t SIZES[ELEMENT_TYPES] = {
        [BOOLEAN] = 1, [I1] = 1, [U1] = 1, [I2] = 2, [U2] = 2,
        [I4] = 4,      [U4] = 4, [I8] = 8, [U8] = 8, [NATIVE_INT] = 8};
    return (struct field){
        .name = metadata_text(metadata, token_of(TABLE_FIELD, description->row), FIELD_NAME),
        .offset = description->offset + (description->is_static ? 0 : HEADER_BYTES),
        .size = SIZES[description->element_type],
        .is_reference = description->element_type == CLASS,
        .is_static = description->is_static,
    };
}

/* Each description names its owner, and so the list ends at the first that does not. */
static void read_fields(struct clr *clr, const struct metadata *metadata, struct type *type,
                        uint64_t table)
{
    struct heap *heap = &clr->heap;
    uint64_t class = heap_pointer(heap, table + clr->contract.table_class);
    uint64_t list = heap_pointer(heap, class + clr->contract.class_fields);
    struct field_description descriptions[MAX_FIELDS], *next = descriptions;
    size_t count = 0;
    for (; count < MAX_FIELDS; count++, next++)
        if (!target_read(heap->target, list + count * sizeof *next, next, sizeof *next) ||
            next->table != table)
            break;
    type->fields = ARENA_ARRAY(&heap->arena, struct field, count);
    FOR_EACH(description, descriptions, count)
        type->fields[type->field_count++] = field_by(metadata, description);
}

static bool is_array_of_references(uint32_t flags)
{
    const uint32_t has_elements = 1U << 31, has_references = 1U << 24;
    return flags & has_elements && flags & has_references && (uint16_t)flags == sizeof(uint64_t);
}

static uint64_t describe_table(struct heap *heap, struct type *type)
{
    struct clr *clr = (struct clr *)heap;
    const struct contract *contract = &clr->contract;
    uint64_t table = canonical_table(clr, type->address);
    if (!table)
        return 0;
    type->name = "";
    if (is_array_of_references(
            heap_number(heap, table + contract->table_flags, sizeof(uint32_t)))) {
        type->elements_at = contract->array_items;
    } else {
        struct definition definition = clr_type_definition(clr, table);
        type->name = metadata_text(&definition.assembly->metadata, definition.token, TYPE_NAME);
        if (*type->name)
            read_fields(clr, &definition.assembly->metadata, type, table);
    }
    return heap_pointer(heap, type->address + contract->table_parent);
}

/* .NET 8 does not say where a module's image is, but the module's name lies in it. */
static uint64_t find_module_name(struct clr *clr)
{
    static const char CORE[] = "System.Private.CoreLib";
    enum { BYTES_SEARCHED = 1024 };
    char name[sizeof CORE];
    for (uint64_t at = 0; at < BYTES_SEARCHED; at += sizeof at)
        if (target_read(clr->heap.target, heap_pointer(&clr->heap, clr->core_module + at), name,
                        sizeof name) &&
            memcmp(name, CORE, sizeof name) == 0)
            return at;
    return 0;
}

static uint64_t image_base(struct clr *clr, uint64_t module)
{
    enum { PE_MAGIC = 'Z' << NBBY | 'M' };
    if (clr->contract.module_base)
        return heap_pointer(&clr->heap, module + clr->contract.module_base);
    size_t count;
    const struct mapping *mappings = target_mappings(clr->heap.target, &count);
    uint64_t name = clr->module_name ? heap_pointer(&clr->heap, module + clr->module_name) : 0;
    while (count && mappings[count - 1].start > name)
        count--;
    /* There may be gaps between its sections. */
    while (count-- && (!*mappings[count].path || matches(mappings[count].path, "*.dll")))
        if (heap_number(&clr->heap, mappings[count].start, sizeof(uint16_t)) == PE_MAGIC)
            return mappings[count].start;
    return 0;
}

struct assembly *clr_assembly(struct clr *clr, uint64_t module)
{
    struct assembly *assembly = ID_TABLE_GET(&clr->assemblies, module, struct assembly);
    if (!assembly->target) {
        assembly->module = module;
        assembly_read_image(assembly, clr->heap.target, image_base(clr, module));
    }
    return assembly;
}

struct definition clr_type_definition(struct clr *clr, uint64_t table)
{
    struct heap *heap = &clr->heap;
    const struct contract *contract = &clr->contract;
    table = canonical_table(clr, table);
    uint32_t row = heap_number(heap, table + contract->table_flags2, sizeof row);
    return (struct definition){
        clr_assembly(clr, heap_pointer(heap, table + contract->table_module)),
        table ? token_of(TABLE_TYPE_DEF, row >> contract->table_row_shift) : 0,
    };
}

bool clr_learn(struct clr *clr, struct stacks *stacks)
{
    struct heap *heap = &clr->heap;
    const struct contract *contract = &clr->contract;
    if (!contract_read(&clr->contract, heap, stacks))
        return false;
    heap->type_address = table_address;
    heap->describe = describe_table;
    heap->length_at = contract->array_length;
    uint64_t object_table = heap_pointer(heap, contract->object_table);
    clr->core_module = heap_pointer(heap, object_table + contract->table_module);
    clr->module_name = contract->module_base ? 0 : find_module_name(clr);
    const struct type *root = heap_type(heap, object_table);
    return root && strcmp(root->name, "Object") == 0;
}

void clr_init(struct clr *clr, struct target *target)
{
    *clr = (struct clr){0};
    heap_init(&clr->heap, target);
}

void clr_deinit(struct clr *clr)
{
    heap_deinit(&clr->heap);
    id_table_clear(&clr->assemblies, assembly_deinit);
}

struct clr_thread *clr_threads(struct clr *clr, struct snapshot *snapshot, size_t *count)
{
    /* The list keeps a thread that has ended until the collector has finalized it. */
    enum { IN_THREAD_POOL = 0x01000000, DEAD = 0x800, MAX_THREADS = 1 << 17 };
    struct heap *heap = &clr->heap;
    const struct contract *contract = &clr->contract;
    struct clr_thread *threads =
        ARENA_ARRAY(&snapshot->arena, struct clr_thread, snapshot->thread_count);
    *count = 0;
    uint64_t link =
        heap_pointer(heap, heap_pointer(heap, contract->thread_store) + contract->first_thread);
    for (int i = 0; link && i < MAX_THREADS && *count < snapshot->thread_count; i++) {
        uint64_t address = link - contract->thread_next;
        uint64_t state = heap_number(heap, address + contract->thread_state, sizeof(uint32_t));
        struct thread *thread =
            snapshot_thread(snapshot, (pid_t)heap_pointer(heap, address + contract->thread_os_id));
        if (thread && !(state & DEAD))
            threads[(*count)++] = (struct clr_thread){thread, address, state & IN_THREAD_POOL};
        link = heap_pointer(heap, link);
    }
    return threads;
}

/* It is in the slot after InFlightData. */
struct blocking_info clr_blocking_info(struct clr *clr, uint64_t thread)
{
    struct heap *heap = &clr->heap;
    struct blocking_info info;
    uint64_t locals = heap_pointer(heap, thread + clr->contract.thread_locals);
    uint64_t slot = locals + clr->contract.locals_in_flight + sizeof(uint64_t);
    return clr->contract.thread_locals &&
                   target_read(heap->target, heap_pointer(heap, slot), &info, sizeof info)
               ? info
               : (struct blocking_info){.kind = NOT_BLOCKED};
}

static const struct type *loaded_type(struct clr *clr, uint64_t module, uint32_t row)
{
    struct heap *heap = &clr->heap;
    const struct contract *contract = &clr->contract;
    uint64_t map = module + contract->module_types;
    uint64_t flags = heap_pointer(heap, map + contract->map_flags), count;
    while ((count = heap_number(heap, map + contract->map_count, sizeof(uint32_t))) &&
           row >= count) {
        row -= count;
        map = heap_pointer(heap, map + contract->map_next);
    }
    uint64_t items = heap_pointer(heap, map + contract->map_items);
    return heap_type(heap, heap_pointer(heap, items + row * sizeof(uint64_t)) & ~flags);
}

/* Nested types share names, so the field is part of the question. */
static const struct field *find_field(struct clr *clr, const char *type_name,
                                      const char *field_name, const struct type **type)
{
    const struct metadata *metadata = &clr_assembly(clr, clr->core_module)->metadata;
    for (uint32_t row = 1; row <= metadata->rows[TABLE_TYPE_DEF]; row++) {
        if (strcmp(metadata_text(metadata, token_of(TABLE_TYPE_DEF, row), TYPE_NAME), type_name) !=
            0)
            continue;
        *type = loaded_type(clr, clr->core_module, row);
        const struct field *field = type_field(*type, field_name);
        if (field)
            return field;
    }
    return NULL;
}

static uint64_t static_address(struct clr *clr, const struct type *type, const struct field *field)
{
    const uint64_t not_initialised = 1;
    const struct contract *contract = &clr->contract;
    if (!field || !field->is_static)
        return 0;
    uint64_t module = heap_pointer(&clr->heap, type->address + contract->table_module);
    uint64_t statics = contract->module_statics
                           ? heap_pointer(&clr->heap, module + contract->module_statics)
                           : heap_pointer(&clr->heap, type->address + contract->table_auxiliary) -
                                 contract->statics_size;
    statics += field->is_reference ? contract->statics_references : contract->statics_numbers;
    uint64_t base = heap_pointer(&clr->heap, statics) & ~not_initialised;
    return base ? base + field->offset : 0;
}

uint64_t clr_static_of(struct clr *clr, struct definition field)
{
    const struct metadata *metadata = &field.assembly->metadata;
    uint32_t owner = metadata_search(metadata, TABLE_TYPE_DEF, TYPE_DEF_FIRST_FIELD, field.token);
    const struct type *type = loaded_type(clr, field.assembly->module, owner & TOKEN_ROW_MASK);
    return static_address(clr, type,
                          type_field(type, metadata_text(metadata, field.token, FIELD_NAME)));
}

uint64_t clr_static_address(struct clr *clr, const char *type_name, const char *field_name)
{
    const struct type *type = NULL;
    const struct field *field = find_field(clr, type_name, field_name, &type);
    return static_address(clr, type, field);
}

uint64_t clr_offset_in_struct(struct clr *clr, const char *type_name, const char *field_name)
{
    const struct type *type;
    const struct field *field = find_field(clr, type_name, field_name, &type);
    return field ? field->offset - HEADER_BYTES : 0;
}
