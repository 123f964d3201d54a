/* The async methods that are suspended at an await. Nothing lists them, so the heap is searched. */
#pragma once

#include "capture/runtimes/dotnet/permits.h"
#include "capture/runtimes/runtime.h"

/* One await in the code. */
struct await_site {
    struct frame frame;
    struct definition method; /* no token in a library */
    struct il_range statement;
    struct permits permits;
    /* The channel that the method's loop reads, and the one that it awaits room in: each by the
     * field that holds it, or 0. */
    struct definition reads, writes;
    bool takes_work; /* this is where that loop awaits its next item */
};

struct suspended {
    struct object box;     /* its task */
    struct object machine; /* its variables, as the fields of its state machine */
    struct object awaited;
    const struct await_site *site;
    struct suspended *inner, *outer; /* the method that it awaits, and the one that awaits it */
    struct async_chain *chain;
};

struct suspended_methods {
    struct clr *clr;
    struct arena *arena;
    uint64_t heap_start, heap_end;
    struct suspended *methods; /* by ascending address of their boxes */
    size_t count;
    struct id_table semaphores; /* their addresses, by the task of each who awaits a permit */
    struct id_table streams;    /* the boxes of async iterators, by their state machines */
    struct id_table sites;
};

/* `anchor` is any object in the heap. False if that is too large, or cannot be found. */
bool suspended_find(struct suspended_methods *all, uint64_t anchor);
/* NULL unless that is the box of one. */
struct suspended *suspended_in(const struct suspended_methods *all, uint64_t box);
void suspended_deinit(struct suspended_methods *all);

enum { MAX_REFERENCES = 64 };

/* The words of an object that point into the heap, those of the structs in it included. Of an
 * array, only the first. Returns how many. */
size_t references_of(const struct suspended_methods *all, struct object object,
                     uint64_t words[MAX_REFERENCES]);
