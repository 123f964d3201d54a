/* A thread's Python frames and their variables. */
#pragma once

#include "runtimes/python/objects.h"

#include <uthash.h>

struct py_code {
    py_ref address;
    const char *name, *file; /* never NULL */
    bool in_stdlib, in_package;
    struct py_bytes lines; /* read on first use */
    UT_hash_handle hh;
};

struct py_frame {
    uint64_t address;
    struct py_code *code;
    uint64_t position;
    struct py_frame *outer;
};

/* Reads frames for one look, and each code object once. */
struct py_reader {
    struct py_heap *heap;
    struct arena *arena;
    struct py_code *codes;
};

void py_reader_deinit(struct py_reader *reader);

/* The address of the frame that a thread is in, or 0. */
uint64_t py_current_frame(struct py_heap *heap, uint64_t thread_state);
/* The innermost, or NULL. */
struct py_frame *py_read_frames(struct py_reader *reader, uint64_t thread_state);
const struct stack *py_stack(struct py_reader *reader, const struct py_frame *frames);

/* Whether it runs this function of the standard library. `file` is the end of the path. */
bool py_frame_runs(const struct py_frame *frame, const char *file, const char *name);

/* The slot of a variable, or 0; it stays put for as long as the frame lives. */
uint64_t py_local_slot(struct py_heap *heap, const struct py_frame *frame, const char *name);
py_ref py_slot_value(struct py_heap *heap, uint64_t slot);
py_ref py_local(struct py_heap *heap, const struct py_frame *frame, const char *name);

bool py_is_global(struct py_heap *heap, const struct py_frame *frame, py_ref object);

enum py_slot_kind {
    PY_LOCALS,
    PY_OPEN_BLOCKS, /* what the enclosing `with` and `for` statements keep */
    PY_OPERANDS,    /* of the call in progress, followed by whatever earlier calls left behind */
};

struct py_items py_slots(struct py_reader *reader, const struct py_frame *frame,
                         enum py_slot_kind kind);
py_ref py_slot_item(struct py_heap *heap, struct py_items slots, size_t index);
