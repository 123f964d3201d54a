/* What has the record said of each thread? A glance copies the slots that have changed. */
#pragma once

#include "base/macros.h"
#include "capture/threads/record_reader.h"

#include <uthash.h>

struct thread_record {
    struct slot slot; /* as of the latest glance; record/layout.h has the fields */
    size_t offset;    /* of the slot in the record */
    pid_t tid;
    bool alive;
    int64_t changed_ms;                 /* when a glance last found the slot changed */
    uint64_t first_glance, last_change; /* as counts of glances */

    struct thread_record *prev, *next;
    UT_hash_handle hh; /* by tid, the latest thread to have it */
};

struct record_cache {
    struct reader *reader;
    struct thread_record *threads; /* the live ones, and those that ended lately */
    struct thread_record *by_tid;
    struct slot_user *users; /* by slot */
    size_t user_count, ended_count;
    uint64_t glances;
    int64_t now_ms;
    uint64_t tasks; /* that described pools have started */

    bool changed, new_threads; /* in the latest glance */
};

void record_cache_init(struct record_cache *records, struct reader *reader);
void record_cache_deinit(struct record_cache *records);
/* False if the record is no longer readable. */
bool record_cache_glance(struct record_cache *records, int64_t now_ms);

/* The latest thread with that id, which may have ended; or NULL. */
const struct thread_record *record_cache_find(const struct record_cache *records, pid_t inner_tid);

static inline bool thread_record_is_waiting(const struct thread_record *recorded)
{
    const struct hooked_wait *wait = &recorded->slot.wait;
    return recorded->alive && wait->waiting && wait->event != EVENT_NONE && wait->event < EVENTS;
}

/* By pthread_create(), unlike the first thread. */
static inline bool was_created(const struct thread_record *recorded)
{
    return recorded->slot.routine != 0;
}
