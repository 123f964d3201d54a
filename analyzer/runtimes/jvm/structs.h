/* The tables in which HotSpot describes its own C++ structures to readers from outside. */
#pragma once

#include "runtimes/managed/heap.h"
#include "stacks/stacks.h"

/* Offsets of members, and addresses of static members. 0 where this JVM has no such thing. */
struct vm_structs {
    uint64_t thread_list, thread_list_length, thread_list_items;
    uint64_t first_thread, thread_next; /* instead, up to JDK 11 */
    uint64_t thread_object, thread_state, thread_os, os_thread_id;
    uint64_t thread_object_is_handle;
    uint64_t class_name, class_super, class_layout, class_constants;
    uint64_t class_field_array, class_field_count; /* up to JDK 20 */
    uint64_t class_field_stream;                   /* from JDK 21 */
    uint64_t constants_size, symbol_length, symbol_text;
    uint64_t reference_base, reference_shift, class_base, class_shift;
    uint64_t flags, flag_count, flag_size, flag_name, flag_value;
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
    VM_ATTACH_DISABLED,
    VM_FEW_SIGNALS,
    VM_FLAGS
};

/* As they are in effect, wherever they were set: command line, environment or options file. */
void vm_flags_read(const struct vm_structs *structs, struct heap *heap,
                   enum flag_state flags[static VM_FLAGS]);
