/* Where one build of CPython keeps things. */
#pragma once

#include "capture/threads/look_context.h"

enum py_attribute_store {
    PY_VALUES_BEFORE_OBJECT, /* 3.11: two pointers precede the object, to values and to a dict */
    PY_VALUES_TAGGED,        /* 3.12: one pointer to either */
    PY_VALUES_INLINE,        /* since 3.13: the values follow the object */
};

/* Offsets. Those within objects are for a build with a GIL; py_field() corrects them. */
struct py_layout {
    uint64_t runtime; /* the address of _PyRuntime */
    int minor;
    bool free_threaded;

    uint32_t runtime_interpreters;
    uint32_t runtime_gil; /* 0 where each interpreter points to its own */
    uint32_t interpreter_next, interpreter_threads, interpreter_gil, interpreter_modules;
    uint32_t thread_frame, thread_ident, thread_tid;
    bool has_cframe; /* `thread_frame` leads to a struct that holds the frame */
    uint32_t cframe_frame;
    uint32_t frame_globals, frame_code, frame_previous, frame_owner, frame_locals;
    uint32_t frame_code_copy; /* 0 unless threads run their own copies of the bytecode */

    uint32_t code_stack_size, code_first_line, code_local_count, code_bytecode;
    uint32_t tuple_items, ascii_text, compact_text, type_shared_keys;
    uint32_t future_state, task_awaited, coroutine_name, coroutine_frame;
    uint32_t string_kind_bit;
    enum py_attribute_store attributes;
    bool has_stack_pointer; /* a frame has that in place of the number of its slots in use */
    bool lists_tasks_by_thread;
    bool ring_queue; /* SimpleQueue is a ring buffer, not a list */
};

/* A free-threaded build has a lock and a second reference count in every object's header. */
enum { PY_FREE_THREADED_HEADER_GROWTH = 16 };

enum py_presence { PY_ABSENT, PY_UNREADABLE, PY_READABLE };

/* For PY_UNREADABLE, only `minor` is set, or 0 if the version is too old to tell. */
enum py_presence py_find_layout(struct look_context *look, struct py_layout *layout);
const struct mapping *py_interpreter_by_name(struct target *target);
