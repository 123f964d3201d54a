/* QThreadPool's private state, in Qt 5.15 and Qt 6. Offsets differ between releases, so they are
 * found by what the members must say of each other. */
#pragma once

#include "pools/native/backlog.h"

struct qt_layout {
    int major;       /* 5 or 6 */
    size_t threads;  /* offset of the set of all threads; 0 until it is found */
    size_t counters; /* offset of the expiry timeout, which the counts of threads follow */
};

/* A QThreadPoolThread. */
struct qt_worker {
    uint64_t ready;   /* the state of the wait condition that it idles on */
    uint64_t manager; /* the QThreadPoolPrivate */
};

struct qt_pool {
    int maximum, reserved, active;
    struct backlog backlog;
};

/* The QThreadPoolThread that `root` is, or is the QThreadData of; else 0. */
uint64_t qt_recognise_worker(struct target *target, const struct member *member, uint64_t root);
bool qt_read_worker(struct target *target, uint64_t address, struct qt_worker *worker);

/* False if the memory makes no sense, as it may for a moment while the pool changes. */
bool qt_read_pool(struct target *target, struct qt_layout *layout, uint64_t manager,
                  struct qt_pool *pool);
