/* The stages of one look at a Go program's goroutines, and what they share. */
#pragma once

#include "base/macros.h"
#include "capture/runtimes/go/plans.h"

// clang-format off
enum go_park {
    PARK_NONE, /* it runs, is ready to, or waits for the runtime */
    PARK_SYSCALL, PARK_POLLER, PARK_SLEEP, PARK_FOR_EVER, PARK_MUTEX, PARK_WRITER, PARK_READER,
    PARK_FILE, PARK_GROUP, PARK_COND, /* on channels: */ PARK_RECEIVE, PARK_SEND, PARK_SELECT,
};
// clang-format on

/* The stack that alike goroutines share. */
struct go_trace {
    struct go_frame {
        struct go_site *site;
        uint64_t offset; /* of its stack pointer from the innermost's */
    } * frames;
    size_t count, caller; /* the latter is the first frame outside the runtime */
    struct stack *stack;
    enum go_park park;
    bool is_own;     /* some of it is the user's code */
    bool is_awaited; /* it is main, or the user's code that a library has called, as a handler is */
    size_t goroutines;
};

struct goroutine {
    uint64_t g;
    struct range stack;           /* the part in use; all of it while it runs */
    const struct go_trace *trace; /* empty while it runs, since its registers are not saved */
    struct thread *thread;        /* NULL unless it is in the snapshot */
    uint64_t *objects, sudog;     /* that it waits on; known once it has a `thread` */
    uint32_t object_count;
    bool matters; /* somebody waits for it, so its own wait is to be followed */
};

struct go_list {
    struct goroutine **items;
    size_t count;
};

/* A channel, lock, WaitGroup or sql.DB that goroutines wait on or take work from. */
struct go_object {
    uint64_t address;
    int64_t timer_ns; /* when the first timer that leads to it is due; or 0 */

    struct go_list workers;
    int64_t senders, queued; /* counted only if it has workers */
    struct pool *pool;

    struct go_list waiters, holders[2]; /* by whether they wait for it too */
    enum go_action takes;               /* a call, for a sql.DB */
    int size;
    struct go_balance { /* while the frames of one goroutine are read */
        const struct goroutine *of;
        size_t settled; /* frames before this one give back only what they take */
        bool is_taken;
    } balance;

    struct go_list reachers;
    struct pool *reaching_pool; /* a task in its queue can reach it */
};

struct go_look {
    struct go_program *go;
    struct snapshot *snapshot;
    struct arena arena;
    int64_t now_ns; /* by the program's clock; INT64_MAX in a core, where any timer may be due */
    struct goroutine *goroutines;
    size_t count, running;
    bool has_timers, has_lines; /* the latter if some object has `waiters` */
    struct go_list shown;       /* those that have a `thread` */
    struct id_table traces, objects;
    struct go_heap *heap; /* NULL until it is searched */
};

/* goroutines.c. Lists the program's own, and adds some of each kind to the snapshot. */
bool go_read_goroutines(struct go_look *look);
/* Adds it to the snapshot, with its wait, unless it is there. */
struct thread *go_thread(struct go_look *look, struct goroutine *goroutine);
struct go_object *go_object(struct go_look *look, uint64_t address);
/* Unless it is the last there already. */
void go_append(struct go_look *look, struct go_list *list, struct goroutine *goroutine);
bool go_is_channel(struct go_program *go, uint64_t address);
/* The descriptor of a type begins with its size. */
#define go_element_size(go, channel) go_word(go, go_get(go, channel, CHANNEL_TYPE))
bool go_is_due(const struct go_look *look, int64_t when_ns);
/* The first word on its stack that passes the test; or 0. */
uint64_t go_find_on_stack(struct go_program *go, const struct goroutine *goroutine,
                          bool (*test)(struct go_program *go, uint64_t word, uint64_t g));

/* heap.c: a search from some words along all that look like pointers, nearest first. */

struct go_search {
    struct go_look *look;
    int deepest;        /* objects that the first words point at have depth 1 */
    int64_t bytes_left; /* negative once some of it was left out */
    bool shares;        /* what it finds is anybody's, and later searches go no further there */
    void (*visit)(struct go_search *search, uint64_t object); /* may be NULL */
    void *context;
    int depth; /* of the object that is visited */
};

void go_search(struct go_search *search, const struct range *roots, size_t count);
/* From that frame outward, and from what it has deferred. */
void go_search_stack(struct go_search *search, const struct goroutine *goroutine, size_t frame);
/* The object that the address lies in; 0 if that is not in the heap. */
uint64_t go_heap_object(struct go_look *look, uint64_t address);
bool go_heap_is_shared(struct go_look *look, uint64_t address);
/* No search goes through the object from now on. */
void go_heap_close(struct go_look *look, uint64_t address);

void go_read_timers(struct go_look *look);   /* needs.c */
void go_add_pools(struct go_look *look);     /* queues.c */
void go_add_resources(struct go_look *look); /* holders.c */
void go_add_needs(struct go_look *look);     /* needs.c */
