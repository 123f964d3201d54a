/* The record: what the library writes in a host and the analyzer reads from outside.
 *
 * A slot is written by its own thread alone, with plain stores, so a reader may catch one half
 * done. It must also take every value for a lie: the host can write here too. */
#pragma once

#include <stdint.h>

#define RECORD_NAME "poolwatch-record"
#define RECORD_MAGIC UINT64_C(0x6863746177706f6f)

enum {
    RECORD_VERSION = 1, /* changes with anything in this file or in protocol.h */
    RECORD_SLOTS = 16384,
    RECORD_POOLS = 1024,
    RECORD_TASKS = 32768,
    RECORD_LATCHES = 16,
    RECORD_MAPS_BYTES = 128 * 1024,
    SLOT_SITES = 64,
    SLOT_WAKES = 8,
    LATCH_STACK_BYTES = 32 * 1024,
    POOL_NAME_BYTES = 48,
    TASK_NEEDS = 3,
    TABLE_PROBES = 16, /* a pool or task is within so many entries of where its key hashes to */
};

enum event {
    EVENT_NONE,
    EVENT_LOCK,
    EVENT_POST,   /* of a semaphore */
    EVENT_SUBMIT, /* to a pool library, seen by its adapter */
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

/* Addresses have 48 bits, which leaves room for a tag above them. */
enum { TAG_SHIFT = 48, STACK_ALIGN_SHIFT = 4 };
#define UNTAGGED(word) ((word) & ((UINT64_C(1) << TAG_SHIFT) - 1))

/* An object is named by the low half of its address wherever it only has to be recognised. */
typedef uint32_t object_tag;
enum { TAG_BROADCAST = 1 }; /* in the tag of a condvar, whose address is even */

static inline object_tag tag_of(enum event event, uint64_t object)
{
    /* Descriptors are made even and non-zero too. */
    return event >= EVENT_READ ? (object_tag)(object + 1) << 1 : (object_tag)object;
}

/* One kind of call, on one object, from one place. */
struct site {
    uint64_t subject;     /* the object or descriptor, tagged with the event */
    uint64_t place;       /* the return address, tagged with bits 4 to 19 of the stack pointer */
    uint64_t first, last; /* the slot's `seq` at those calls */
    uint32_t count;

    /* What has followed a lock. */
    object_tag signalled; /* the condvar that was signalled next */
    uint32_t signals;
    object_tag rang;       /* the semaphore, futex or descriptor that was woken next */
    object_tag woke_later; /* whatever was woken after one more lock */
    object_tag waited;     /* the condvar that was waited on with this mutex */
    uint32_t waits;        /* locks that led to such a wait */
    uint32_t fruitless;    /* those of them whose last wait timed out */
};

enum { NO_SITE = SLOT_SITES }; /* a spare entry, so that hot paths can store without a test */

struct current_wait {
    uint8_t event; /* EVENT_NONE unless the thread is in a hooked wait */
    uint8_t site;
    uint8_t lock_site; /* of a condvar's mutex, or NO_SITE */
    uint8_t timed;
    uint64_t frame;    /* the hook's frame address */
    uint64_t previous; /* `seq` when this site last waited, or 0 */
};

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
    uint64_t started; /* `seq` at its start */
    struct await await;
};

enum slot_state { SLOT_FREE, SLOT_STARTING, SLOT_LIVE, SLOT_ENDED };

struct slot {
    uint64_t seq;    /* counts events, and changes with anything else in the slot */
    uint32_t recent; /* the latest lock sites, one a byte, newest lowest; NO_SITE if spent */
    uint32_t wakes;
    uint64_t moved; /* waits that got what they wanted, data included */
    uint32_t timeouts, sleeps;
    struct current_wait wait;
    object_tag woken[SLOT_WAKES]; /* by this thread, lately */
    struct assignment assignment;
    uint64_t tasks_returned; /* of described pools */

    /* Sets of sites, a bit each. */
    uint64_t used;
    uint64_t anchors;       /* never evicted: the first few, where a worker takes its tasks */
    uint64_t relocks;       /* may be submits to the thread's own pool */
    uint64_t anchor_filter; /* a Bloom filter of the anchors' subjects */
    uint64_t waited_lock;   /* `seq` of the last lock that led to a condvar wait */
    uint8_t waited_in_vain;
    uint8_t anchor_count;

    uint32_t state;
    uint32_t tenancy; /* counts the threads that have had this slot */
    int32_t tid, creator_tid;
    uint64_t creator_seq;         /* the creator's `seq` at the time */
    uint64_t born, died;          /* by the header's `clock` */
    uint64_t routine, created_at; /* the start routine, and the return address of the creation */
    uint64_t argument;            /* of the routine */
    uint64_t stack_base;

    struct site sites[SLOT_SITES + 1] __attribute__((aligned(64)));
};

enum pool_library { LIBRARY_OWN, LIBRARY_REFPOOL, LIBRARY_GLIB, POOL_LIBRARIES };

enum { WORKERS_UNKNOWN = 0, WORKERS_UNLIMITED = -1 };

/* A pool that an adapter or the program itself describes. Submitters and workers each have a cache
 * line to count in. */
struct pool_entry {
    uint64_t key; /* 0 if free */
    uint64_t born;
    uint64_t created_at; /* a return address */
    uint64_t function;   /* that runs its tasks, if there is just one */
    uint32_t library;
    int32_t max_workers;
    char name[POOL_NAME_BYTES];
    uint64_t queued __attribute__((aligned(64)));
    uint64_t started __attribute__((aligned(64)));
    uint64_t dropped;
};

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

enum latch_state { LATCH_FREE, LATCH_FILLING, LATCH_FULL };

/* A wait that may have been for the thread's own pool, kept until the analyzer has judged it. */
struct latch {
    uint64_t clock;
    int32_t tid, waker_tid; /* no waker if the program said what it waited for */
    struct pool_entry pool; /* if described; else its key is 0 */
    struct site submit, wait, lock;
    struct await await;
    uint64_t frame, size;
    uint8_t stack[LATCH_STACK_BYTES];
};

struct record_header {
    uint64_t magic;
    uint32_t version;
    uint64_t address; /* of the record in the host */
    char program[16];
    uint32_t latch_states[RECORD_LATCHES]; /* the analyzer's only writes free these */
    uint32_t slots_used, pools_made;
    uint32_t threads_refused, pools_refused;
    uint64_t clock; /* ticks when a thread or pool begins or ends */
};

struct record {
    struct record_header header;
    char maps[RECORD_MAPS_BYTES]; /* /proc/self/maps at the start, for a host that is gone */
    struct pool_entry pools[RECORD_POOLS];
    struct task_entry tasks[RECORD_TASKS];
    struct latch latches[RECORD_LATCHES];
    struct slot slots[];
};
