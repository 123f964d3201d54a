/* A thread's stack in parts, from the outside in: the code that started it, its loop, perhaps a
 * task, and the wait.
 *
 * The joints are calls through pointers. A thread's entry is called through one and so is a task,
 * whereas a loop gets to its own wait by direct calls. That holds without symbols too. */
#pragma once

#include "pools/source.h"

struct anatomy {
    const struct stack *stack;
    const struct call_shape *shapes; /* of each frame; all false for an inlined one */
    uint64_t entry;                  /* of the loop's function, in its module */
    const struct frame *loop;        /* its outermost frame */
    const struct frame *caller;      /* of the wait and its wrappers; no further out than `loop` */
    size_t calls;             /* frames from the one to the other, but inlined and standard ones */
    bool wrapped;             /* a library's start routine came before the loop */
    bool named_as_pool;       /* by the functions of its loop */
    const struct frame *task; /* its outermost frame; NULL if there is no joint inside the loop */
    bool runs_asio;
    bool runs_user_task; /* and the user's own code is beyond that joint */
};

/* False if there is no stack, or nothing in it but the C library. */
bool anatomy_of(struct look_context *look, const struct stack *stack, struct anatomy *anatomy);

/* Whether it waits inside a function that adds to a queue. */
bool anatomy_is_giving(const struct anatomy *anatomy);

/* Whether a frame from `inner` out to `outer` has one of the words in its name. */
bool frames_have_words(const struct frame *inner, const struct frame *outer, const char *words);
