/* A thread's Python frames and their variables. */
#pragma once

#include "base/id_table.h"
#include "capture/runtimes/python/objects.h"

struct py_code {
    py_ref address;
    uint64_t identity;       /* tells it from an earlier one at the same address */
    const char *name, *file; /* never NULL */
    bool in_stdlib, is_library, is_coroutine;
    struct py_bytes lines, handlers;
};

struct py_frame {
    uint64_t address;
    const struct py_code *code;
    uint64_t position;
    struct py_frame *inner, *outer;
};

/* Reads frames, and keeps what it learns of code objects from look to look. */
struct py_reader {
    struct py_heap heap;
    struct arena *arena; /* of the look */
    struct id_table codes;
    struct arena code_arena;
    size_t code_bytes;
};

void py_reader_init(struct py_reader *reader, struct target *target, struct py_layout layout);
void py_reader_deinit(struct py_reader *reader);
/* Begins a look. No frame or code of an earlier one is valid any more. */
void py_reader_refresh(struct py_reader *reader, struct arena *arena);

/* The address of the frame that a thread is in, or 0. */
uint64_t py_current_frame(struct py_heap *heap, uint64_t thread_state);
/* The innermost of a thread's, or NULL. */
struct py_frame *py_read_frames(struct py_reader *reader, uint64_t thread_state);
/* The one frame of a coroutine or a generator, or of what stands for one in an await; or NULL. */
struct py_frame *py_coroutine_frame(struct py_reader *reader, py_ref coroutine);
const struct stack *py_stack(struct py_reader *reader, const struct py_frame *frames);

/* Whether it runs this function of the standard library. `file` is the end of the path. */
bool py_frame_runs(const struct py_frame *frame, const char *file, const char *name);

py_ref py_local(struct py_heap *heap, const struct py_frame *frame, const char *name);
/* The object whose method it runs, or 0. */
py_ref py_self(struct py_heap *heap, const struct py_frame *frame);
/* The dict of its module's variables. */
py_ref py_globals(struct py_heap *heap, const struct py_frame *frame);

enum py_slot_kind {
    PY_LOCALS,
    PY_OPEN_BLOCKS, /* what the enclosing `with` and `for` statements keep */
    PY_OPERANDS,    /* of the call in progress, followed by whatever earlier calls left behind */
    PY_VALUE_STACK, /* the last two together */
    PY_LIVE_VALUES, /* the part of that which a suspended frame uses; empty while it runs */
};

struct py_items py_slots(struct py_heap *heap, const struct py_frame *frame,
                         enum py_slot_kind kind);
py_ref py_slot_item(struct py_heap *heap, struct py_items slots, size_t index);
/* For a call or a `with` block, a frame keeps the object or else a method bound to it. */
py_ref py_slot_subject(struct py_heap *heap, struct py_items slots, size_t index);

uint64_t py_hash_value(struct py_heap *heap, py_ref value, uint64_t hash);
/* Mixes the values of a frame's variables into a hash. */
uint64_t py_hash_locals(struct py_heap *heap, const struct py_frame *frame, uint64_t hash);
