/* The collections that work is queued in. */
#pragma once

#include "capture/runtimes/dotnet/clr.h"

/* A walk over one or more of them. */
struct queue_walk {
    struct clr *clr;
    uint64_t head_at, tail_at; /* in a ConcurrentQueue's PaddedHeadAndTail */
    /* Called for each object in the first `limit` items. An item that is a struct may hold several.
     */
    void (*visit)(void *context, struct object object);
    void *context;
    int64_t limit;
    int64_t count; /* of all items so far */
};

/* A BlockingCollection, a ConcurrentQueue, a Queue or a LinkedList. */
bool is_collection(struct object object);
void walk_collection(struct queue_walk *walk, struct object collection);
/* The queue that one worker of the thread pool has to itself. */
void walk_local_queue(struct queue_walk *walk, struct object queue);
