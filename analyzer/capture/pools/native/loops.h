/* The task loops that dry runs have found in a process, and where in them a stack waits. What a run
 * shows of one stack holds for every thread that waits with it, so each costs one search. */
#pragma once

#include "capture/dryrun/resume.h"

/* Code that takes tasks and runs them. Several pools may share it. */
struct task_loop {
    uint64_t id; /* the function that holds its dispatch */
    uint64_t idle_call, idle_function;
    bool has_had_queue; /* until then it may be any code that happens to end in a wait */
    /* Then it may have more workers than are known: idle ones, or those on other kinds of fiber. */
    bool is_on_fiber;
    bool has_no_queue, was_over_limit; /* as in struct queue_sample */
    bool idles_on_futex, idles_in_poll;
    uint64_t first_idle_object;
};

/* Where a stack stands in a loop. */
struct placement {
    struct task_loop *loop; /* or NULL */
    uint64_t dispatch;      /* 0 if it waits for work */
};

enum { SITE_CALLS = 64 };

/* One stack that threads wait with. */
struct wait_site {
    uint64_t id;
    size_t depth;
    struct chain_call calls[SITE_CALLS]; /* the outer ones, outermost first */
    bool calls_from_loop; /* through a pointer, as if to a task: all that the code alone can tell */
    size_t waiters;       /* in this look */

    bool was_searched;                          /* to an answer */
    bool was_searched_at_rest, has_been_passed; /* the second: by a thread that got on */
    bool was_tried;                             /* in this look */
    const char *doubt;                          /* why the last try gave none */
    bool is_opaque; /* the search found no loop, but it lacked registers */
    int64_t first_search_ms, search_due_ms;
    uint64_t found_dispatch; /* by the latest search that found tasks; or 0 */

    enum wait_outlook outlook; /* of a timed wait inside a task */
    int64_t outlook_due_ms;

    struct placement placement;
    unsigned placed_at; /* the loops' `changes` then */
};

struct loops {
    struct id_table by_id, by_dispatch, sites;
    unsigned changes;
};

void loops_deinit(struct loops *loops);
/* Forgets the sites that are out of use, once there are many: recursion has no end of stacks. */
void loops_begin_look(struct loops *loops);

struct wait_site *loops_site(struct loops *loops, uint64_t id);
/* NULL if the thread cannot be unwound. */
struct wait_site *loops_site_of(struct loops *loops, struct look_context *look,
                                const struct thread *thread);

/* Takes in what a run from the site has shown. */
void loops_learn(struct loops *loops, struct wait_site *site, const struct queue_sample *sample);

struct placement loops_place(struct loops *loops, struct wait_site *site);

/* The loop with a queue whose return addresses are among these words of a stack, or NULL. */
struct task_loop *loops_find_among(const struct loops *loops, const uint64_t *words, size_t count);
