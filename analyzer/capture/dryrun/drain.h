/* One run of a worker through its queue, in which every task is counted and skipped. */
#pragma once

#include "capture/dryrun/dispatch.h"
#include "capture/dryrun/guest.h"

enum {
    /* Most frames that come back at all do so for ever, so a first run is short. */
    FEW_TAKES = TRAPPED_TAKES,
    MOST_TAKES = 1 << 20,
};

/* One frame of one guest, which may be a dispatch. */
struct drainer {
    struct dry_run *dry;
    struct guest *guest;
    size_t frame;
    struct dispatch dispatch;
    bool in_place;      /* the loop runs only on its own stack */
    size_t outer;       /* a frame further out that seems to be a dispatch too; or 0 */
    size_t leavers;     /* so many of its siblings end their tasks first */
    bool is_known_long; /* so its tasks are counted without a trap for each */
    bool waits_out;     /* timed waits expire, instead of ending the run */
};

struct drain {
    struct run_request request;
    const struct run_result *result; /* until the next run */
    enum run_end end;
    uint32_t takes;
    uint64_t first_task; /* a hash of it */
    bool only_inside;    /* all were taken before it returned to `outer`, and none after */
    bool fed_by_socket, fed_by_pipe;
};

/* False if the guest is not under that call, or if no call ends there. */
bool drainer_init(struct drainer *drainer, struct dry_run *dry, struct guest *guest,
                  uint64_t return_address);

/* Steps through the other threads under the same call, from a `sibling` that is all zeroes. */
bool drainer_next_sibling(const struct drainer *drainer, struct drainer *sibling);

/* On the memory that earlier runs have left, and on the stack with that number. */
struct drain drain_queue(const struct drainer *drainer, unsigned stack, uint32_t most_takes);
/* On memory as the host has it. */
struct drain drain_afresh(const struct drainer *drainer, uint32_t most_takes);

/* The same, for as many tasks as are worth their memory. */
struct drain drain_far(const struct drainer *drainer);

/* A pool that is over its limit sends workers away as their tasks end, past a queue that may be
 * full. This tells how many siblings would go before one of them took a task. */
size_t drain_count_leavers(const struct drainer *drainer);

/* The futex or descriptor of a wait, in one form for a thread and for a run; 0 for neither. */
uint64_t wait_object(const struct wait *wait);
uint64_t end_object(const struct run_result *result);

/* The listening socket that the run took a connection from, as a wait's object; or 0. */
uint64_t drain_listener(struct dry_run *dry, const struct run_result *result,
                        struct descriptor *listener);
