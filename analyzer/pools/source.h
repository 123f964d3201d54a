/* A source of evidence about pools: a runtime, a pool library, or the record. */
#pragma once

#include "stacks/stacks.h"

/* What a source is given for one look. Threads come inspected, with `still_ms` set and `wait` as
 * far as the system call tells; they have no stacks yet. */
struct scene {
    struct target *target;
    struct stacks *stacks;
    struct snapshot *snapshot;
    /* Somebody wants to know now why the process hangs: attach, a core, top, a timeout. Otherwise
     * this is a routine look, a few times a second, and a healthy host must not feel it. */
    bool asked;
    int64_t stall_ms; /* how long a pool must stand still before it is a finding */
};

/* The thread's native stack, unwound on first use; that also sharpens its `wait`. May be NULL. */
const struct stack *scene_stack(struct scene *scene, struct thread *thread);

struct pool_source {
    /* Its state for this process, or NULL if the process has no such pools. Tried again whenever
     * the mapped files change, so it must be quick to say no. */
    void *(*open)(struct scene *scene);
    /* Adds pools, and gives blocked workers their `wait` and `need`. It leaves alone threads that
     * an earlier source has put in a pool. A pool's stall clock runs only while look after look
     * shows it with the same id and progress, so a source that saves itself the cost of asking
     * again repeats its last answer. What it cannot see, it says in a caveat. */
    void (*look)(void *state, struct scene *scene);
    void (*close)(void *state);
};
