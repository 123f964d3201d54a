/* Who uses each lock, semaphore and descriptor, and what each lock leads to.
 *
 * A census is a pure function of the records, made anew whenever that has changed. */
#pragma once

#include "base/arena.h"
#include "threads/record_cache.h"

/* Something that one thread waits on and another wakes. */
struct bell {
    object_tag tag;
    struct shared_object *mutex;   /* of a condvar */
    struct shared_object *rung_by; /* of any other: the mutex that is locked just before */
    const struct tally *ringer;    /* that lock */
    uint64_t signals;
    bool awaited;
    bool idled;  /* on by a worker between tasks */
    bool shared; /* with waiters that are no workers */
    UT_hash_handle hh;
};

/* Threads that first come to a resource from the same place. */
struct family {
    uint64_t id;
    const struct thread_record *eldest;
    const struct tally *head, *idle; /* of some member; see `struct contact` */
    const struct tally *idle_wait;   /* the wait itself, where `idle` is the lock of a condvar */
    int size, alive;
    uint64_t calls;
    object_tag rings; /* the bell that their first lock is followed by, if any */
    bool waited_at_once;
    bool comes_first; /* they have locked nothing before */
    struct family *next;
};

/* A mutex, semaphore or descriptor: what a queue may lie behind. */
struct shared_object {
    uint64_t subject;
    enum event event;
    struct shared_object *parent; /* mutexes that guard parts of one queue are merged */
    struct bell *bell;            /* that its locks lead to */
    enum lead { LEAD_NONE, LEAD_FROM_LOOP, LEAD_BY_NEXT_LOCK, LEAD_DIRECT } lead;
    bool awaited;     /* a condvar is waited on with it */
    bool relocked;    /* by some thread, deeper in its stack than at first */
    bool staffed;     /* it is the home of one of its takers */
    bool probed;      /* it is where some worker looks for work first */
    uint64_t signals; /* that followed its locks; or posts by threads that never take */
    struct family *families, *takers;
    struct queue *queue; /* for the caller to set */
    UT_hash_handle hh;
};

/* One thread's dealings with one resource. */
struct contact {
    struct shared_object *resource;
    struct family *family;
    const struct tally *head; /* where it first came to it */
    const struct tally *idle; /* where it has waited for it between tasks, or NULL */
    struct contact *next;
};

struct resident {
    struct thread_record *recorded;
    struct shared_object **resources; /* of each tally, before any merging; or NULL */
    struct contact *contacts;         /* by first use */
    const struct contact *home;       /* NULL unless it is a worker */
    bool is_new;                      /* to its queue's books; for the caller to set */
    struct resident *prev, *next;
};

struct census {
    struct arena arena;
    struct resident *residents;
    struct shared_object *resources;
    struct bell *bells;
};

void census_take(struct census *census, const struct record_cache *records);
void census_deinit(struct census *census);

/* NULL if nobody has woken it or waited on it with a mutex. */
struct bell *census_bell(const struct census *census, object_tag tag);

/* The resource of one of the thread's tallies, as merged or as it is; NULL if it has none. */
struct shared_object *resident_resource(const struct resident *resident, const struct tally *tally);
static inline struct shared_object *resident_part(const struct resident *resident,
                                                  const struct tally *tally)
{
    return resident->resources[tally - resident->recorded->tallies];
}

static inline object_tag bell_tag(object_tag tag)
{
    return tag & ~TAG_BROADCAST;
}

static inline bool same_place(const struct tally *a, const struct tally *b)
{
    return a && b && a->caller == b->caller && a->depth == b->depth;
}
