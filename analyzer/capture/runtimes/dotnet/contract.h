/* The descriptor in which CoreCLR describes its own C++ structures to readers from outside. */
#pragma once

#include "capture/runtimes/managed/heap.h"
#include "capture/stacks/stacks.h"

/* Offsets of members, sizes of types, and addresses of globals. */
struct contract {
    uint64_t thread_store, first_thread;
    uint64_t thread_next, thread_id, thread_os_id, thread_state, thread_locals, locals_in_flight;
    uint64_t thread_frame, native_call_frame_pointer;
    uint64_t object_table;
    uint64_t table_flags, table_flags2, table_class, table_module, table_parent, table_auxiliary;
    uint64_t table_arguments;
    uint64_t table_row_shift; /* within `table_flags2` */
    uint64_t class_table, class_fields;
    uint64_t method_token, method_chunk_index, chunk_size, chunk_token, dynamic_method_size;
    uint64_t module_base, module_types;
    uint64_t module_statics; /* only in .NET 8, where statics belong to a module and not a type */
    uint64_t map_items, map_next, map_count, map_flags;
    uint64_t statics_size, statics_references, statics_numbers;
    uint64_t array_length, array_items;
};

/* What a runtime does not describe is taken to be as in .NET 8 or 9, so the caller must check that
 * what it then reads makes sense. False if there is nothing to go by. */
bool contract_read(struct contract *contract, struct heap *heap, struct stacks *stacks);
