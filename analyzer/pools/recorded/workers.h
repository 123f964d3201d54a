/* What the record adds to the kernel's view of one thread. */
#pragma once

#include "pools/recorded/journal.h"
#include "pools/source.h"

enum wait_kind event_wait_kind(enum event event);

/* The id of the pool that the site submits to, or 0. */
static inline uint64_t tally_feeds(const struct tally *tally)
{
    return tally->event == EVENT_SUBMIT ? tally->object : tally->feeds;
}

/* `seq` when the thread's current task began, as far as that is known; else 0. */
uint64_t history_task_began(const struct history *history);
/* Its latest submit since then, or NULL. */
const struct tally *history_submit(const struct history *history);

/* Changes whenever the thread gets on with its tasks. */
uint64_t history_progress(const struct history *history);

/* Gives the thread its `wait` and `hook_frame`. */
void history_show_wait(const struct history *history, struct thread *thread);

/* Gives its stack to a thread that keeps leaving its wait, too briefly to be unwound in place. */
void history_catch_poller(const struct journal *journal, const struct history *history,
                          struct scene *scene, struct thread *thread);

/* Adds the thread as a worker, and its progress to the pool's. */
void history_enlist(const struct history *history, struct thread *thread, struct pool *pool,
                    bool idle);
