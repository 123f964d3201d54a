/* The queue of a pool that no source knows, found in the pool's object by its shape: libstdc++'s
 * deque, queue and list, and a C list with a head and a tail. */
#pragma once

#include "pools/native/backlog.h"

enum { MAX_OBJECT_BYTES = 512 };

/* Where an object lies. Its end is a guess, at most MAX_OBJECT_BYTES on. */
struct extent {
    uint64_t start, end;
};

/* False unless the object has a container of tasks and no empty container, which may as well be the
 * queue. Of several, the shortest counts. */
bool containers_read(struct target *target, struct extent object, int workers,
                     struct backlog *backlog);

/* The Asio scheduler that a waiting thread runs, whatever it was started with; or 0. */
uint64_t containers_find_scheduler(struct target *target, const struct thread *thread,
                                   uint64_t self);
/* False if it has no handler ready to run. */
bool containers_read_scheduler(struct target *target, uint64_t scheduler, struct backlog *backlog);
