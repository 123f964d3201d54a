/* The tables in which HotSpot describes its own C++ structures to readers from outside. */
#pragma once

#include "capture/runtimes/managed/heap.h"
#include "capture/stacks/stacks.h"

struct zgc_structs {
    uint64_t globals, offset_mask, heap, heap_size, allocator, page_table, map;
    uint64_t good_mask;         /* with generations */
    uint64_t stale_mask, table; /* without */
    uint64_t forwarding_size, page_range, alignment_shift, entry_count;
};

/* Offsets of members, addresses of static members, sizes of types and constants. 0 where this JVM
 * has no such thing, so no member that may come first in its type is tested for that. */
struct vm_structs {
    uint64_t thread_list, thread_list_length, thread_list_items;
    uint64_t first_thread, thread_next; /* instead, up to JDK 11 */
    uint64_t thread_object, thread_state, thread_os, os_thread_id;
    uint64_t thread_object_is_handle, mirror_is_handle;
    uint64_t thread_current, thread_anchor, thread_stack_base, thread_stack_size;
    uint64_t anchor_sp, anchor_pc, anchor_fp, wrapper_anchor;

    uint64_t thread_pending_monitor, thread_waiting_monitor, monitor_owner, monitor_object;
    uint64_t thread_lock_stack, lock_stack_top, lock_stack_items; /* from JDK 21 */
    uint64_t thread_owner_id, monitor_stack_locker;               /* from JDK 24 */

    uint64_t class_mirror, class_interfaces, class_methods, class_loader, class_next_loaded;
    uint64_t class_init_state, class_init_thread, class_source_file;
    uint64_t class_name, class_super, class_layout, class_constants;
    uint64_t class_field_array, class_field_count; /* up to JDK 20 */
    uint64_t class_field_stream;                   /* from JDK 21 */
    uint64_t constants_size, symbol_length, symbol_text;
    uint64_t constants_holder, constants_cache, constants_source_file;
    uint64_t cache_size, cache_entry_size; /* up to JDK 21 */
    uint64_t cache_fields, cache_field_size, cache_field_index;
    uint64_t cache_methods, cache_method_size, cache_method_index;
    uint64_t method_body, body_size, body_constants, body_flags, body_code_size, body_name,
        body_locals;

    uint64_t interpreter, stubs_start, stubs_size, call_stub_return;
    uint64_t only_code_heap, code_heaps, list_items; /* the first up to JDK 8 */
    uint64_t heap_memory, heap_map, heap_segment_shift, space_low, space_high, block_header_size;
    uint64_t blob_name, blob_frame_size, blob_code_offset, blob_code, blob_data_offset;
    uint64_t blob_mutable_data, blob_relocation_size; /* from JDK 25 */
    uint64_t code_method, code_id, code_original_pc, code_metadata_offset;
    uint64_t code_pcs_offset, code_dependencies_offset, code_scopes_offset, code_scopes;
    uint64_t code_immutable_data; /* from JDK 23 */

    uint64_t java_heap, java_heap_range, collections, major_version, command;
    uint64_t reference_base, reference_shift, class_base, class_shift;
    uint64_t flags, flag_count, flag_size, flag_name, flag_value;
    uint64_t loader_classes, thread_class;

    uint64_t state_in_native, state_blocked, class_being_initialised;
    struct zgc_structs zgc, old_zgc; /* JDK 21 to 23 have both */
};

/* False if the library is not HotSpot. Its tables are filled in by the time it has threads. */
bool vm_structs_read(struct vm_structs *structs, struct heap *heap, struct stacks *stacks,
                     const struct mapping *mapping);

enum flag_state { FLAG_MISSING, FLAG_OFF, FLAG_ON };

enum vm_flag {
    VM_COMPRESSED_REFERENCES,
    VM_COMPRESSED_CLASSES,
    VM_COMPACT_HEADERS,
    VM_ZGC,
    VM_GENERATIONAL_ZGC,
    VM_FLAGS
};

/* As they are in effect, wherever they were set: command line, environment or options file. */
void vm_flags_read(const struct vm_structs *structs, struct heap *heap,
                   enum flag_state flags[static VM_FLAGS]);
