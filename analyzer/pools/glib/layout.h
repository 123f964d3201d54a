/* GLib's private state of a GThreadPool, accepted only if every member is plausible. */
#pragma once

#include "pools/native/backlog.h"

#define GLIB_LIBRARY "libglib-2.0.so*"

struct glib_pool {
    uint64_t function, user_data;
    int32_t exclusive;
    uint64_t queue;
    uint64_t condition[2];
    int32_t max_threads, threads;
    uint32_t running, immediate, waiting;
    uint64_t sort_function;
};

/* If `root` is the GThread of a pool's worker, the pool that it was started for; else 0. */
uint64_t glib_recognise_worker(struct target *target, const struct member *member, uint64_t root);

/* False if there is no pool at `address`. */
bool glib_read_pool(struct target *target, uint64_t address, struct glib_pool *pool);

/* Whether `futex` is where the pool's workers wait for tasks. */
bool glib_is_queue_futex(const struct glib_pool *pool, uint64_t futex);

bool glib_read_queue(struct target *target, const struct glib_pool *pool, struct backlog *backlog);
