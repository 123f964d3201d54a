#include "pools/dotnet/contract.h"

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

static const struct wanted {
    const char *type; /* NULL for a global */
    const char *name; /* "!" for the size of the type */
    size_t into;
} WANTED[] = {
#define INTO(name) offsetof(struct contract, name)
    {NULL, "ThreadStore", INTO(thread_store)},
    {NULL, "ObjectMethodTable", INTO(object_table)},
    {"ThreadStore", "FirstThreadLink", INTO(first_thread)},
    {"Thread", "LinkNext", INTO(thread_next)},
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
    {"EEClass", "MethodTable", INTO(class_table)},
    {"EEClass", "FieldDescList", INTO(class_fields)},
    {"EEClass", "NumInstanceFields", INTO(class_instance_fields)},
    {"EEClass", "NumStaticFields", INTO(class_static_fields)},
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

/* A single-file app has the runtime in its executable. */
static uint64_t find_descriptor(struct target *target, struct stacks *stacks)
{
    const struct mapping *runtime = target_find_mapping(target, "libcoreclr.so");
    if (!runtime)
        runtime = target_find_mapping(target, "?*");
    return runtime ? stacks_find_symbol(stacks, runtime, "DotNetRuntimeContractDescriptor", NULL)
                   : 0;
}

bool contract_read(struct contract *contract, struct heap *heap, struct stacks *stacks)
{
    struct descriptor_header header;
    if (!target_read(heap->target, find_descriptor(heap->target, stacks), &header, sizeof header) ||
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
        if (!json_is_integer(number))
            return false;
        uint64_t value = json_integer_value(number);
        *(uint64_t *)((char *)contract + wanted->into) =
            wanted->type ? value : heap_pointer(heap, header.pointers + value * sizeof(uint64_t));
    }
    return true;
}
