/* The record: what the library writes in a host and the analyzer reads from outside.
 *
 * A slot is written by its own thread alone, with plain stores, so a reader may catch one half
 * done. It must also take every value for a lie: the host can write here too. */
#pragma once

#include "processor.h"

#include <stddef.h>
#include <stdint.h>

#define RECORD_NAME "poolwatch-record"
#define RECORD_MAGIC UINT64_C(0x6863746177706f6f)

enum {
    RECORD_VERSION = 3, /* changes with anything in this file or in protocol.h */
    RECORD_SLOTS = 16384,
    RECORD_POOLS = 1024,
    RECORD_TASKS = 32768,
    RECORD_LATCHES = 10,
    RECORD_MAPS_BYTES = 128 * 1024,
    RECORD_PAGE_BYTES = LARGEST_PAGE_BYTES,
    SLOTS_A_PART = 256,
    SLOT_RECENT_WAITS = 6,
    LATCH_STACK_BYTES = 24 * 1024,
    POOL_NAME_BYTES = 48,
    POOL_COUNTERS = 8,
    TASK_NEEDS = 3,
    TABLE_PROBES = 16, /* a pool or task is within so many entries of where its key hashes to */
};

enum event {
    EVENT_NONE,
    EVENT_COND_WAIT,
    EVENT_SEM_WAIT,
    EVENT_FUTEX_WAIT,
    EVENT_BARRIER,
    EVENT_JOIN,
    EVENT_SLEEP,
    EVENT_READ,
    EVENT_WRITE,
    EVENT_ACCEPT,
    EVENT_POLL,
    EVENTS
};

/* A thread's hooked calls so far. The counts wrap, so only their differences mean anything. */
struct call_counts {
    uint32_t waits;    /* calls begun that may block, of any event */
    uint32_t served;   /* waits that were woken, and polls that found a descriptor ready */
    uint32_t timeouts; /* waits and polls that expired */
    uint32_t sleeps;
    uint32_t reads;     /* that got data, and accepts that got a connection */
    uint32_t writes;    /* that moved data */
    uint32_t wakes;     /* given, whether or not anybody was waiting */
    int32_t written_fd; /* by the latest of the writes: it tells a log line from an upload */
};

/* The call that a thread is in, or was in last. */
struct hooked_wait {
    uint64_t object; /* the address or descriptor waited on; 0 if there is no single one */
    /* The hook's frame address. It holds the caller's frame pointer, with the return address above
     * it and the other callee-saved registers nearby. */
    uint64_t frame;
    uint64_t caller;       /* that return address */
    int16_t restart_depth; /* what the header's `restart_wait` needs lies so far below `frame` */
    uint8_t event;
    uint8_t timed;
    uint8_t waiting; /* it has not returned; this stays set if longjmp() leaves it */
};

static inline uint64_t place_key(uint64_t first, uint64_t second)
{
    return (first << 20 | first >> 44) ^ second;
}

/* A wait on a condvar, semaphore, futex or eventfd. */
struct wait_place {
    uint64_t place; /* the place_key() of the hook's return address and its depth in the stack */
    uint64_t object;
};

/* The same, where it only has to be recognised. */
struct short_wait {
    uint32_t place, object;
};

static inline struct short_wait shorten_wait(struct wait_place wait)
{
    return (struct short_wait){(uint32_t)(wait.place ^ wait.place >> 32), (uint32_t)wait.object};
}

/* A wait for particular tasks. */
struct await {
    uint64_t count; /* 0 if there is none */
    uint64_t tasks; /* the key of one, or the address of several */
    uint8_t any;
    uint8_t drains;   /* `tasks` is the key of a pool, which must finish all its work */
    uint32_t repeats; /* times in a row that it has expired */
};

/* The work that a described pool has given a thread. */
struct assignment {
    uint32_t pool;    /* entry + 1, or 0; stays after the task, to mark an idle worker */
    uint32_t nesting; /* 0 between tasks; above 1 while a task runs others */
    uint64_t pool_born;
    uint64_t task;
    uint64_t submitted_at; /* the return address of the task's latest submit to this pool, or 0 */
    uint32_t submits;      /* of the task, to this pool */
    struct await await;
};

enum slot_state { SLOT_FREE, SLOT_STARTING, SLOT_LIVE, SLOT_ENDED };

struct slot {
    struct call_counts calls;
    struct hooked_wait wait;
    /* Its latest waits at different places. In a worker, one of them is the wait for work. */
    struct short_wait recent_waits[SLOT_RECENT_WAITS];
    struct assignment assignment;
    uint64_t tasks_returned; /* of described pools */

    uint32_t state;
    uint32_t generation; /* counts the threads that have had this slot */
    int32_t tid;
    uint32_t created_depth;       /* of the creator's stack at the time */
    uint64_t born, died;          /* by the header's `clock` */
    uint64_t routine, created_at; /* the start routine, and the return address of the creation */
    uint64_t argument;            /* of the routine */
    uint64_t thread_pointer;
    uint64_t stack_base; /* no frame of the thread's own code lies above it */
} __attribute__((aligned(64)));

static inline uint64_t slot_wait_place(const struct slot *slot)
{
    return place_key(slot->wait.caller, slot->stack_base - slot->wait.frame);
}

enum pool_library { LIBRARY_OWN, LIBRARY_REFPOOL, LIBRARY_GLIB, POOL_LIBRARIES };

enum { WORKERS_UNKNOWN = 0, WORKERS_UNLIMITED = -1, MANY_PLACES = 1 };

enum task_count { COUNT_QUEUED, COUNT_STARTED, TASK_COUNTS };

/* The threads of a pool are spread over several of these. The first to come to one owns it, and is
 * spared an atomic addition, which costs more than all else that is noted of a task. */
struct pool_counter {
    uint64_t owner; /* the address of its slot, or 0 */
    uint64_t by_owner[TASK_COUNTS], by_others[TASK_COUNTS];
} __attribute__((aligned(64)));

/* A pool that an adapter or the program itself describes. */
struct pool_entry {
    uint64_t key; /* 0 if free */
    uint64_t born;
    uint64_t created_at; /* a return address */
    uint64_t function;   /* that runs its tasks, if there is just one */
    uint32_t library;
    int32_t max_workers;
    uint32_t offer; /* see nested_waits.h */
    char name[POOL_NAME_BYTES];
    uint64_t submitted_at; /* the one place outside the pool that submits to it, or MANY_PLACES */
    uint64_t dropped;
    struct pool_counter counters[POOL_COUNTERS];
};

static inline uint64_t pool_entry_count(const struct pool_entry *entry, enum task_count which)
{
    uint64_t count = 0;
    for (int i = 0; i < POOL_COUNTERS; i++)
        count += entry->counters[i].by_owner[which] + entry->counters[i].by_others[which];
    return count;
}

static inline uint64_t pool_entry_started(const struct pool_entry *entry)
{
    return pool_entry_count(entry, COUNT_STARTED);
}

static inline int64_t pool_entry_backlog(const struct pool_entry *entry)
{
    uint64_t queued = pool_entry_count(entry, COUNT_QUEUED);
    int64_t backlog = (int64_t)(queued - pool_entry_started(entry) - entry->dropped);
    return backlog > 0 ? backlog : 0;
}

enum task_state {
    TASK_PENDING, /* until what it needs is done; with no needs, until something unseen */
    TASK_QUEUED,
    TASK_RUNNING,
};

/* A task that is not done yet. */
struct task_entry {
    uint64_t key; /* 0 if free */
    uint64_t submitted_at, function;
    uint64_t needs[TASK_NEEDS]; /* keys; only some, if there are more */
    uint32_t need_count;
    int32_t runner; /* the tid, while it runs */
    uint16_t pool;  /* entry + 1, or 0 if it needs no worker */
    uint8_t state;
    uint8_t any;
};

/* Neighbouring objects get neighbouring entries, so that few pages are ever touched. */
static inline uint32_t table_index(uint64_t key, uint32_t probe, uint32_t entries)
{
    return (uint32_t)((key >> 5) + (key >> 26) * 4099 + (key & 31) * 1021 + probe) % entries;
}

/* Any other state is that of a latch which the host is filling. */
enum latch_state { LATCH_FREE, LATCH_FULL };

/* The steps of nested_waits.h. */
enum stack_moment {
    MOMENT_SUBMIT,      /* the waiter wakes or starts the spare */
    MOMENT_SPARE_IDLE,  /* the spare waits for work */
    MOMENT_WAIT,        /* the waiter waits for the result */
    MOMENT_RESULT,      /* the spare wakes the waiter */
    MOMENT_WAITER_IDLE, /* the waiter waits for work, afterwards */
    STACK_MOMENTS
};

struct stack_copy {
    uint32_t ticket; /* it is left over from an earlier use unless this is the latch's */
    int32_t tid;
    uint64_t size;
    uint64_t frame; /* the hook's, where the bytes begin */
    uint8_t bytes[LATCH_STACK_BYTES];
};

/* A wait that may have been for the thread's own pool, kept until the analyzer has judged it. */
struct latch {
    struct pool_entry pool; /* if described; else its key is 0 */
    uint32_t ticket;
    int32_t tid, spare_tid;
    uint64_t clock;
    uint64_t routine; /* the waiter's */

    /* If the program has said what it waited for, there is only this and MOMENT_WAIT. */
    struct await await;
    uint64_t submitted_at;

    struct wait_place spare_idle, waiter_idle;
    /* An adapter saw the submit: to the pool that started the waiter, or to oneTBB if that is 0. */
    uint64_t library_pool;
    uint8_t is_library_submit;
    uint64_t inherited[CALLEE_SAVED_REGISTERS]; /* by the spare, from its creator */
    uint8_t event;                              /* of the wait */
    uint8_t started_thread;                     /* the waiter did, as it submitted */
    uint8_t woke_one;                           /* the result was a WAKE_ONE */
    uint8_t blocked_first;   /* it began before the spare woke, and nobody else tried to end it */
    uint8_t spare_was_alone; /* when it woke, no other worker was running */
    uint8_t shares_queue;    /* the waiter has idled where the spare does, on the same object */
    uint8_t is_recursive;    /* the waiter's own task is awaited at the same place */

    /* How far the two threads have got. */
    uint64_t offered_object; /* that the waiter woke as it submitted */
    uint32_t wait_number;    /* among all threads' waits for a result */
    uint8_t result_is_awaited;
    uint32_t served;        /* the waiter's other waits since the submit */
    struct wait_place wait; /* its object is 0 between the waiter's waits */
    uint64_t result_object; /* that the spare has woken */

    struct stack_copy stacks[STACK_MOMENTS];
};

/* A host maps each part of its record when it first needs it, since mlockall() and RLIMIT_AS count
 * whatever is mapped. They follow one another in the file. */
enum {
    PART_HEAD,
    PART_TASKS,
    PART_FIRST_SLOTS,
    RECORD_PARTS = PART_FIRST_SLOTS + RECORD_SLOTS / SLOTS_A_PART,
};

struct record_header {
    uint64_t magic;
    uint32_t version;
    uint64_t address; /* of the record in the host */
    /* A function for a copy of a waiting thread, which makes the hooked call again. */
    uint64_t restart_wait;
    char program[16];
    uint32_t latch_states[RECORD_LATCHES]; /* the analyzer's only writes free these */
    uint32_t slots_used, pools_made;
    uint32_t threads_refused, pools_refused;
    uint64_t clock;               /* ticks when a thread or pool begins or ends */
    uint64_t parts[RECORD_PARTS]; /* the address of each in the host, or 0 */
};

struct record {
    struct record_header header;
    char maps[RECORD_MAPS_BYTES]; /* /proc/self/maps at the start, for a host that is gone */
    struct pool_entry pools[RECORD_POOLS];
    struct latch latches[RECORD_LATCHES];
    struct task_entry tasks[RECORD_TASKS] __attribute__((aligned(RECORD_PAGE_BYTES)));
    struct slot slots[];
};

_Static_assert(offsetof(struct record, slots) % RECORD_PAGE_BYTES == 0, "parts are whole pages");
_Static_assert(SLOTS_A_PART * sizeof(struct slot) % RECORD_PAGE_BYTES == 0, "and so are these");

/* Where the part begins in the file, and so where the one before it ends. */
static inline size_t part_offset(unsigned part)
{
    if (part < PART_FIRST_SLOTS)
        return part == PART_TASKS ? offsetof(struct record, tasks) : 0;
    return offsetof(struct record, slots) +
           (size_t)(part - PART_FIRST_SLOTS) * SLOTS_A_PART * sizeof(struct slot);
}
