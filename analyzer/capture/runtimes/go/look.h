/* The stages of one look at a Go program's goroutines, in their order, and what they share. */
#pragma once

#include "capture/runtimes/go/program.h"

// clang-format off
enum go_park {
    PARK_NONE, /* it runs, is ready to, or waits for the runtime */
    PARK_SYSCALL, PARK_POLLER, PARK_SLEEP, PARK_FOR_EVER, PARK_MUTEX, PARK_WRITER, PARK_READER,
    PARK_GROUP, PARK_COND, PARK_RECEIVE, PARK_SEND, PARK_SELECT,
};
// clang-format on

/* The stack that alike goroutines share. */
struct go_trace {
    struct go_site **sites; /* innermost first */
    size_t count, caller;   /* the latter is the first site outside the runtime */
    struct stack stack;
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

struct goroutine_list {
    struct goroutine *goroutine;
    struct goroutine_list *next;
};

/* A channel, lock, WaitGroup or sql.DB that goroutines wait on or take work from. */
struct go_object {
    uint64_t address;
    struct pool *pool;
    /* Those that will end a wait for it, to judge by their code: its workers or its holders. */
    struct goroutine_list *enders;
    size_t ender_count;
    int64_t senders;  /* that wait on it; counted only if it has workers */
    int64_t timer_ns; /* when the first timer that leads to it is due; or 0 */
};

struct go_look {
    struct go_program *go;
    struct snapshot *snapshot;
    struct arena arena;
    int64_t now_ns; /* by the program's clock; INT64_MAX in a core, where any timer may be due */
    struct goroutine *goroutines;
    size_t count, running;
    struct id_table objects;
    struct go_heap *heap; /* NULL until it is searched */
};

#define FOR_EACH_GOROUTINE(item, look) FOR_EACH(item, (look)->goroutines, (look)->count)
#define FOR_EACH_LISTED(item, list) \
    for (struct goroutine_list * (item) = (list); (item); (item) = (item)->next)

/* goroutines.c */

/* Lists the program's own, and adds them to the snapshot, but only so many of those alike. */
bool go_read_goroutines(struct go_look *look);
/* Adds it to the snapshot, with its wait, unless it is there. */
struct thread *go_thread(struct go_look *look, struct goroutine *goroutine);
struct go_object *go_object(struct go_look *look, uint64_t address);
void go_list(struct go_look *look, struct goroutine_list **list, struct goroutine *goroutine);
bool go_is_channel(struct go_program *go, uint64_t address);
bool go_is_due(const struct go_look *look, int64_t when_ns);
/* The first word on its stack that passes the test; or 0. */
typedef bool go_word_test(struct go_program *go, uint64_t g, uint64_t word);
uint64_t go_find_on_stack(struct go_look *look, const struct goroutine *goroutine,
                          go_word_test *test);

/* heap.c: a search from some words along all that look like pointers, nearest first. */

struct go_search {
    struct go_look *look;
    int depth;          /* objects that the first words point at have depth 1 */
    int64_t bytes_left; /* negative once some of it was left out */
    bool shares;        /* what it finds is anybody's, and later searches go no further there */
    void (*visit)(struct go_search *search, uint64_t object, int depth); /* may be NULL */
    void *context;
};

void go_search(struct go_search *search, const struct range *roots, size_t count);
void go_search_stack(struct go_search *search, const struct goroutine *goroutine);
/* The object that the address lies in; 0 if that is not in the heap. */
uint64_t go_heap_object(struct go_look *look, uint64_t address);
bool go_heap_is_shared(struct go_look *look, uint64_t address);
/* No search goes through the object from now on. */
void go_heap_close(struct go_look *look, uint64_t address);

void go_read_timers(struct go_look *look);   /* needs.c */
void go_add_pools(struct go_look *look);     /* queues.c */
void go_add_resources(struct go_look *look); /* holders.c */
void go_add_needs(struct go_look *look);     /* needs.c */
