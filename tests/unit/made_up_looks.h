/* Snapshots that no process has given. */
#pragma once

#include "facts/snapshot.h"

enum { MOST_WORKERS = 64 };

/* With room for so many threads. Returns its argument. */
struct snapshot *new_snapshot(struct snapshot *snapshot);
struct thread *add_thread(struct snapshot *snapshot, enum wait_kind kind, uint64_t wakeups);
void add_clients(struct snapshot *snapshot, struct waiting_clients clients);

enum { LOOK_MS = 200, RUN_MS = 15000 };

/* The body fills in each look, which the suite's `replay` then judges. */
#define FOR_EACH_LOOK(snapshot, at_ms)                                   \
    struct snapshot snapshot;                                            \
    for (int64_t at_ms = 0; at_ms < RUN_MS && new_snapshot(&(snapshot)); \
         replay_look(&replay, &(snapshot), at_ms), (at_ms) += LOOK_MS)
