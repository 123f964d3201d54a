#include "capture/runtimes/jvm/structs.h"

#include "base/macros.h"

#include <stdio.h>

enum { MAX_ENTRIES = 5000, NAME_BYTES = 64 };

/* Each has one row for every place where some JDK has kept it. */
static const struct wanted_field {
    const char *type, *member; /* no member: the size of the type, or a constant of that name */
    size_t into;
} WANTED[] = {
#define INTO(name) offsetof(struct vm_structs, name)
    {"ThreadsSMRSupport", "_java_thread_list", INTO(thread_list)},
    {"ThreadsList", "_length", INTO(thread_list_length)},
    {"ThreadsList", "_threads", INTO(thread_list_items)},
    {"Threads", "_thread_list", INTO(first_thread)},
    {"JavaThread", "_next", INTO(thread_next)},
    {"JavaThread", "_threadObj", INTO(thread_object)},
    {"JavaThread", "_thread_state", INTO(thread_state)},
    {"JavaThread", "_osthread", INTO(thread_os)},
    {"Thread", "_osthread", INTO(thread_os)},
    {"OSThread", "_thread_id", INTO(os_thread_id)},
    {"Klass", "_name", INTO(class_name)},
    {"Klass", "_super", INTO(class_super)},
    {"Klass", "_layout_helper", INTO(class_layout)},
    {"InstanceKlass", "_constants", INTO(class_constants)},
    {"InstanceKlass", "_fields", INTO(class_field_array)},
    {"InstanceKlass", "_java_fields_count", INTO(class_field_count)},
    {"InstanceKlass", "_fieldinfo_stream", INTO(class_field_stream)},
    {"ConstantPool", NULL, INTO(constants_size)},
    {"Symbol", "_length", INTO(symbol_length)},
    {"Symbol", "_body", INTO(symbol_text)},
    {"Universe", "_narrow_oop._base", INTO(reference_base)},
    {"Universe", "_narrow_oop._shift", INTO(reference_shift)},
    {"Universe", "_narrow_klass._base", INTO(class_base)},
    {"Universe", "_narrow_klass._shift", INTO(class_shift)},
    {"CompressedOops", "_narrow_oop._base", INTO(reference_base)},
    {"CompressedOops", "_narrow_oop._shift", INTO(reference_shift)},
    {"CompressedOops", "_base", INTO(reference_base)},
    {"CompressedOops", "_shift", INTO(reference_shift)},
    {"CompressedKlassPointers", "_narrow_klass._base", INTO(class_base)},
    {"CompressedKlassPointers", "_narrow_klass._shift", INTO(class_shift)},
    {"CompressedKlassPointers", "_base", INTO(class_base)},
    {"CompressedKlassPointers", "_shift", INTO(class_shift)},
    {"JVMFlag", "flags", INTO(flags)},
    {"JVMFlag", "numFlags", INTO(flag_count)},
    {"JVMFlag", "_name", INTO(flag_name)},
    {"JVMFlag", "_addr", INTO(flag_value)},
    {"JVMFlag", NULL, INTO(flag_size)},
    {"Flag", "flags", INTO(flags)},
    {"Flag", "numFlags", INTO(flag_count)},
    {"Flag", "_name", INTO(flag_name)},
    {"Flag", "_addr", INTO(flag_value)},
    {"Flag", NULL, INTO(flag_size)},
    {"JavaThread", "_vthread", INTO(thread_current)},
    {"JavaThread", "_anchor", INTO(thread_anchor)},
    {"JavaThread", "_stack_base", INTO(thread_stack_base)},
    {"Thread", "_stack_base", INTO(thread_stack_base)},
    {"JavaThread", "_stack_size", INTO(thread_stack_size)},
    {"Thread", "_stack_size", INTO(thread_stack_size)},
    {"JavaFrameAnchor", "_last_Java_sp", INTO(anchor_sp)},
    {"JavaFrameAnchor", "_last_Java_pc", INTO(anchor_pc)},
    {"JavaFrameAnchor", "_last_Java_fp", INTO(anchor_fp)},
    {"JavaCallWrapper", "_anchor", INTO(wrapper_anchor)},
    {"Thread", "_current_pending_monitor", INTO(thread_pending_monitor)},
    {"JavaThread", "_current_pending_monitor", INTO(thread_pending_monitor)},
    {"Thread", "_current_waiting_monitor", INTO(thread_waiting_monitor)},
    {"JavaThread", "_current_waiting_monitor", INTO(thread_waiting_monitor)},
    {"ObjectMonitor", "_owner", INTO(monitor_owner)},
    {"ObjectMonitor", "_object", INTO(monitor_object)},
    {"ObjectMonitor", "_stack_locker", INTO(monitor_stack_locker)},
    {"JavaThread", "_lock_stack", INTO(thread_lock_stack)},
    {"LockStack", "_top", INTO(lock_stack_top)},
    {"LockStack", "_base[0]", INTO(lock_stack_items)},
    {"JavaThread", "_monitor_owner_id", INTO(thread_owner_id)},
    {"Klass", "_java_mirror", INTO(class_mirror)},
    {"Klass", "_secondary_supers", INTO(class_interfaces)},
    {"InstanceKlass", "_methods", INTO(class_methods)},
    {"Klass", "_class_loader_data", INTO(class_loader)},
    {"InstanceKlass", "_class_loader_data", INTO(class_loader)},
    {"Klass", "_next_link", INTO(class_next_loaded)},
    {"InstanceKlass", "_init_state", INTO(class_init_state)},
    {"InstanceKlass", "_init_thread", INTO(class_init_thread)},
    {"InstanceKlass", "_source_file_name_index", INTO(class_source_file)},
    {"ConstantPool", "_pool_holder", INTO(constants_holder)},
    {"ConstantPool", "_cache", INTO(constants_cache)},
    {"ConstantPool", "_source_file_name_index", INTO(constants_source_file)},
    {"ConstantPoolCache", NULL, INTO(cache_size)},
    {"ConstantPoolCacheEntry", NULL, INTO(cache_entry_size)},
    {"ConstantPoolCache", "_resolved_field_entries", INTO(cache_fields)},
    {"ResolvedFieldEntry", NULL, INTO(cache_field_size)},
    {"ResolvedFieldEntry", "_cpool_index", INTO(cache_field_index)},
    {"ConstantPoolCache", "_resolved_method_entries", INTO(cache_methods)},
    {"ResolvedMethodEntry", NULL, INTO(cache_method_size)},
    {"ResolvedMethodEntry", "_cpool_index", INTO(cache_method_index)},
    {"Method", "_constMethod", INTO(method_body)},
    {"ConstMethod", NULL, INTO(body_size)},
    {"ConstMethod", "_constants", INTO(body_constants)},
    {"ConstMethod", "_flags", INTO(body_flags)},
    {"ConstMethod", "_flags._flags", INTO(body_flags)},
    {"ConstMethod", "_code_size", INTO(body_code_size)},
    {"ConstMethod", "_name_index", INTO(body_name)},
    {"ConstMethod", "_max_locals", INTO(body_locals)},
    {"AbstractInterpreter", "_code", INTO(interpreter)},
    {"StubQueue", "_stub_buffer", INTO(stubs_start)},
    {"StubQueue", "_buffer_limit", INTO(stubs_size)},
    {"StubRoutines", "_call_stub_return_address", INTO(call_stub_return)},
    {"CodeCache", "_heap", INTO(only_code_heap)},
    {"CodeCache", "_heaps", INTO(code_heaps)},
    {"GrowableArray<int>", "_data", INTO(list_items)},
    {"CodeHeap", "_memory", INTO(heap_memory)},
    {"CodeHeap", "_segmap", INTO(heap_map)},
    {"CodeHeap", "_log2_segment_size", INTO(heap_segment_shift)},
    {"VirtualSpace", "_low", INTO(space_low)},
    {"VirtualSpace", "_high", INTO(space_high)},
    {"HeapBlock", NULL, INTO(block_header_size)},
    {"CodeBlob", "_name", INTO(blob_name)},
    {"CodeBlob", "_frame_size", INTO(blob_frame_size)},
    {"CodeBlob", "_code_offset", INTO(blob_code_offset)},
    {"CodeBlob", "_code_begin", INTO(blob_code)},
    {"CodeBlob", "_data_offset", INTO(blob_data_offset)},
    {"CodeBlob", "_mutable_data", INTO(blob_mutable_data)},
    {"CodeBlob", "_relocation_size", INTO(blob_relocation_size)},
    {"nmethod", "_method", INTO(code_method)},
    {"CompiledMethod", "_method", INTO(code_method)},
    {"nmethod", "_compile_id", INTO(code_id)},
    {"nmethod", "_orig_pc_offset", INTO(code_original_pc)},
    {"nmethod", "_metadata_offset", INTO(code_metadata_offset)},
    {"nmethod", "_scopes_pcs_offset", INTO(code_pcs_offset)},
    {"nmethod", "_dependencies_offset", INTO(code_dependencies_offset)},
    {"nmethod", "_scopes_data_offset", INTO(code_scopes_offset)},
    {"CompiledMethod", "_scopes_data_begin", INTO(code_scopes)},
    {"nmethod", "_immutable_data", INTO(code_immutable_data)},
    {"Universe", "_collectedHeap", INTO(java_heap)},
    {"CollectedHeap", "_reserved", INTO(java_heap_range)},
    {"CollectedHeap", "_total_collections", INTO(collections)},
    {"Abstract_VM_Version", "_vm_major_version", INTO(major_version)},
    {"Arguments", "_java_command", INTO(command)},
    {"ClassLoaderData", "_klasses", INTO(loader_classes)},
    {"vmClasses", "_klasses[static_cast<int>(vmClassID::Thread_klass_knum)]", INTO(thread_class)},
    {"_thread_in_native", NULL, INTO(state_in_native)},
    {"_thread_blocked", NULL, INTO(state_blocked)},
    {"InstanceKlass::being_initialized", NULL, INTO(class_being_initialised)},
#define ZGC(Z, zgc)                                                                          \
    {Z "GlobalsForVMStructs", "_instance_p", INTO(zgc.globals)},                             \
        {Z "GlobalsForVMStructs", "_" Z "AddressOffsetMask", INTO(zgc.offset_mask)},         \
        {Z "GlobalsForVMStructs", "_" Z "PointerLoadGoodMask", INTO(zgc.good_mask)},         \
        {Z "GlobalsForVMStructs", "_" Z "AddressWeakBadMask", INTO(zgc.stale_mask)},         \
        {Z "CollectedHeap", "_heap", INTO(zgc.heap)}, {Z "Heap", NULL, INTO(zgc.heap_size)}, \
        {Z "Heap", "_page_allocator", INTO(zgc.allocator)},                                  \
        {Z "Heap", "_page_table", INTO(zgc.page_table)},                                     \
        {Z "Heap", "_forwarding_table", INTO(zgc.table)},                                    \
        {Z "GranuleMapForForwarding", "_map", INTO(zgc.map)},                                \
        {Z "Forwarding", NULL, INTO(zgc.forwarding_size)},                                   \
        {Z "Forwarding", "_virtual", INTO(zgc.page_range)},                                  \
        {Z "Forwarding", "_object_alignment_shift", INTO(zgc.alignment_shift)},              \
    {                                                                                        \
        Z "Forwarding", "_entries", INTO(zgc.entry_count)                                    \
    }
    ZGC("Z", zgc),
    ZGC("X", old_zgc),
#undef ZGC
#undef INTO
};

struct library {
    struct heap *heap;
    struct stacks *stacks;
    const struct mapping *mapping;
};

static uint64_t exported(const struct library *library, const char *table, const char *part)
{
    char name[NAME_BYTES];
    snprintf(name, sizeof name, "gHotSpotVM%s%s", table, part);
    return heap_pointer(library->heap,
                        stacks_find_symbol(library->stacks, library->mapping, name, NULL));
}

static bool read_name(struct heap *heap, uint64_t pointer_at, char name[static NAME_BYTES])
{
    uint64_t address = heap_pointer(heap, pointer_at);
    return address && target_read_text(heap->target, address, name, NAME_BYTES);
}

static uint64_t *place_for(struct vm_structs *structs, const char *type, const char *member)
{
    FOR_EACH(wanted, WANTED, COUNT_OF(WANTED))
        if (strcmp(wanted->type, type) == 0 &&
            (member && wanted->member ? !strcmp(wanted->member, member) : member == wanted->member))
            return (uint64_t *)((char *)structs + wanted->into);
    return NULL;
}

static void read_members(struct vm_structs *structs, const struct library *library, uint64_t entry)
{
    struct heap *heap = library->heap;
    uint64_t stride = exported(library, "Struct", "EntryArrayStride");
    uint64_t type_at = exported(library, "Struct", "EntryTypeNameOffset");
    uint64_t member_at = exported(library, "Struct", "EntryFieldNameOffset");
    uint64_t declared_at = exported(library, "Struct", "EntryTypeStringOffset");
    uint64_t offset_at = exported(library, "Struct", "EntryOffsetOffset");
    uint64_t address_at = exported(library, "Struct", "EntryAddressOffset");
    char type[NAME_BYTES], member[NAME_BYTES], declared[NAME_BYTES];
    for (int i = 0; i < MAX_ENTRIES && read_name(heap, entry + type_at, type);
         i++, entry += stride) {
        uint64_t *place =
            read_name(heap, entry + member_at, member) ? place_for(structs, type, member) : NULL;
        if (!place)
            continue;
        uint64_t address = heap_pointer(heap, entry + address_at);
        *place = address ? address : heap_pointer(heap, entry + offset_at);
        bool is_handle =
            read_name(heap, entry + declared_at, declared) && strcmp(declared, "OopHandle") == 0;
        if (place == &structs->thread_object)
            structs->thread_object_is_handle = is_handle;
        if (place == &structs->class_mirror)
            structs->mirror_is_handle = is_handle;
    }
}

/* From the table of types, or that of constants. */
static void read_numbers(struct vm_structs *structs, const struct library *library,
                         const char *table, const char *name, const char *number)
{
    uint64_t entry = exported(library, table, "s"),
             stride = exported(library, table, "EntryArrayStride");
    uint64_t name_at = exported(library, table, name), number_at = exported(library, table, number);
    char text[NAME_BYTES];
    for (int i = 0; i < MAX_ENTRIES && read_name(library->heap, entry + name_at, text);
         i++, entry += stride) {
        uint64_t *place = place_for(structs, text, NULL);
        if (place)
            *place = heap_number(library->heap, entry + number_at, sizeof(uint32_t));
    }
}

bool vm_structs_read(struct vm_structs *structs, struct heap *heap, struct stacks *stacks,
                     const struct mapping *mapping)
{
    const struct library library = {heap, stacks, mapping};
    *structs = (struct vm_structs){0};
    uint64_t members = exported(&library, "Struct", "s");
    if (!members) /* as yet, if the library is still being loaded */
        return stacks_find_symbol(stacks, mapping, "gHotSpotVMStructs", NULL) != 0;
    read_members(structs, &library, members);
    read_numbers(structs, &library, "Type", "EntryTypeNameOffset", "EntrySizeOffset");
    read_numbers(structs, &library, "IntConstant", "EntryNameOffset", "EntryValueOffset");
    return true;
}

void vm_flags_read(const struct vm_structs *structs, struct heap *heap,
                   enum flag_state flags[static VM_FLAGS])
{
    static const char *const NAMES[VM_FLAGS] = {
        [VM_COMPRESSED_REFERENCES] = "UseCompressedOops",
        [VM_COMPRESSED_CLASSES] = "UseCompressedClassPointers",
        [VM_COMPACT_HEADERS] = "UseCompactObjectHeaders",
        [VM_ZGC] = "UseZGC",
        [VM_GENERATIONAL_ZGC] = "ZGenerational",
    };
    uint64_t entry = heap_pointer(heap, structs->flags);
    uint64_t count = heap_pointer(heap, structs->flag_count);
    char name[NAME_BYTES];
    for (uint64_t i = 0; i < MIN(count, MAX_ENTRIES); i++, entry += structs->flag_size) {
        if (!read_name(heap, entry + structs->flag_name, name))
            continue;
        for (int flag = 0; flag < VM_FLAGS; flag++) {
            uint8_t byte;
            if (strcmp(name, NAMES[flag]) == 0 &&
                target_read(heap->target, heap_pointer(heap, entry + structs->flag_value), &byte,
                            1))
                flags[flag] = byte ? FLAG_ON : FLAG_OFF;
        }
    }
}
