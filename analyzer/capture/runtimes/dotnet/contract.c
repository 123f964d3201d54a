#include "capture/runtimes/dotnet/contract.h"

#include "base/macros.h"
#include "base/scoped.h"

#include <jansson.h>
#include <libiberty/libiberty.h>

enum { MAX_JSON_BYTES = 1 << 20 };

struct descriptor_header {
    char magic[sizeof "DNCCDAC"];
    uint32_t flags, json_size;
    uint64_t json;
    uint32_t pointer_count, padding;
    uint64_t pointers;
};

static const struct wanted_descriptor {
    const char *type; /* NULL for a global */
    const char *name; /* "!" for the size of the type */
    size_t into;
} WANTED[] = {
#define INTO(name) offsetof(struct contract, name)
    {NULL, "ThreadStore", INTO(thread_store)},
    {NULL, "ObjectMethodTable", INTO(object_table)},
    {"ThreadStore", "FirstThreadLink", INTO(first_thread)},
    {"Thread", "LinkNext", INTO(thread_next)},
    {"Thread", "Id", INTO(thread_id)},
    {"Thread", "Frame", INTO(thread_frame)},
    {"InlinedCallFrame", "CalleeSavedFP", INTO(native_call_frame_pointer)},
    {"Thread", "OSId", INTO(thread_os_id)},
    {"Thread", "State", INTO(thread_state)},
    {"Thread", "ThreadLocalDataPtr", INTO(thread_locals)},
    {"ThreadLocalData", "InFlightData", INTO(locals_in_flight)},
    {"MethodTable", "MTFlags", INTO(table_flags)},
    {"MethodTable", "MTFlags2", INTO(table_flags2)},
    {"MethodTable", "EEClassOrCanonMT", INTO(table_class)},
    {"MethodTable", "Module", INTO(table_module)},
    {"MethodTable", "ParentMethodTable", INTO(table_parent)},
    {"MethodTable", "AuxiliaryData", INTO(table_auxiliary)},
    {"MethodTable", "PerInstInfo", INTO(table_arguments)},
    {"MethodDesc", "Flags3AndTokenRemainder", INTO(method_token)},
    {"MethodDesc", "ChunkIndex", INTO(method_chunk_index)},
    {"MethodDescChunk", "!", INTO(chunk_size)},
    {"MethodDescChunk", "FlagsAndTokenRange", INTO(chunk_token)},
    {"DynamicMethodDesc", "!", INTO(dynamic_method_size)},
    {"EEClass", "MethodTable", INTO(class_table)},
    {"EEClass", "FieldDescList", INTO(class_fields)},
    {"Module", "Base", INTO(module_base)},
    {"Module", "TypeDefToMethodTableMap", INTO(module_types)},
    {"ModuleLookupMap", "TableData", INTO(map_items)},
    {"ModuleLookupMap", "Next", INTO(map_next)},
    {"ModuleLookupMap", "Count", INTO(map_count)},
    {"ModuleLookupMap", "SupportedFlagsMask", INTO(map_flags)},
    {"DynamicStaticsInfo", "!", INTO(statics_size)},
    {"DynamicStaticsInfo", "GCStatics", INTO(statics_references)},
    {"DynamicStaticsInfo", "NonGCStatics", INTO(statics_numbers)},
    {"Array", "m_NumComponents", INTO(array_length)},
    {"Array", "!", INTO(array_items)},
#undef INTO
};

/* A number may come in a list with its type, and that of a global in a list of its own. */
static json_t *unwrapped(json_t *value)
{
    while (json_is_array(value))
        value = json_array_get(value, 0);
    return value;
}

/* What .NET 9 leaves out of its descriptor, or shares with .NET 8, which has none. */
static const struct contract USUAL = {
    .table_flags2 = 8,
    .table_parent = 16,
    .table_module = 24,
    .table_auxiliary = 32,
    .table_class = 40,
    .thread_frame = 8,
    .native_call_frame_pointer = 40,
    .table_arguments = 48,
    .method_chunk_index = 2,
    .chunk_size = 24,
    .chunk_token = 18,
    .dynamic_method_size = 48,
    .table_row_shift = 8,
    .class_table = 16,
    .class_fields = 24,
    .map_items = 8,
    .map_count = 16,
    .map_flags = 24,
    .statics_size = 24,
    .statics_numbers = 8,
    .array_length = 8,
    .array_items = 16,
};

/* Its globals are in the table that it keeps for its own debugger. */
static bool assume_net8(struct contract *contract, struct heap *heap, uint64_t debugger_table)
{
    enum { THREAD_STORE_SLOT = 16, OBJECT_TABLE_SLOT = 40 };
    contract->thread_store =
        heap_pointer(heap, debugger_table + THREAD_STORE_SLOT * sizeof(uint64_t));
    contract->object_table =
        heap_pointer(heap, debugger_table + OBJECT_TABLE_SLOT * sizeof(uint64_t));
    contract->first_thread = 160;
    contract->thread_next = 224;
    contract->thread_os_id = 416;
    contract->native_call_frame_pointer = 0;
    contract->dynamic_method_size = 40;
    contract->table_row_shift = 16;
    contract->module_types = 752;
    contract->module_statics = 1224;
    contract->statics_references = 32;
    return contract->thread_store && contract->object_table;
}

static bool read_descriptor(struct contract *contract, struct heap *heap, uint64_t address)
{
    struct descriptor_header header;
    if (!target_read(heap->target, address, &header, sizeof header) ||
        memcmp(header.magic, "DNCCDAC", sizeof header.magic) != 0 ||
        header.json_size > MAX_JSON_BYTES)
        return false;
    SCOPED_FREE char *text = xmalloc(header.json_size);
    if (!target_read(heap->target, header.json, text, header.json_size))
        return false;

    json_auto_t *root = json_loadb(text, header.json_size, JSON_DISABLE_EOF_CHECK, NULL);
    FOR_EACH(wanted, WANTED, COUNT_OF(WANTED)) {
        json_t *group = wanted->type ? json_object_get(json_object_get(root, "types"), wanted->type)
                                     : json_object_get(root, "globals");
        json_t *number = unwrapped(json_object_get(group, wanted->name));
        uint64_t value = json_integer_value(number);
        if (json_is_integer(number))
            *(uint64_t *)((char *)contract + wanted->into) =
                wanted->type ? value
                             : heap_pointer(heap, header.pointers + value * sizeof(uint64_t));
    }
    return root != NULL;
}

bool contract_read(struct contract *contract, struct heap *heap, struct stacks *stacks)
{
    const struct mapping *runtime = target_find_mapping(heap->target, "libcoreclr.so");
    if (!runtime) /* a single-file app has it in its executable */
        runtime = target_find_mapping(heap->target, "?*");
    if (!runtime)
        return false;
    *contract = USUAL;
    uint64_t descriptor =
        stacks_find_symbol(stacks, runtime, "DotNetRuntimeContractDescriptor", NULL);
    if (descriptor)
        return read_descriptor(contract, heap, descriptor);
    return assume_net8(contract, heap, stacks_find_symbol(stacks, runtime, "g_dacTable", NULL));
}
