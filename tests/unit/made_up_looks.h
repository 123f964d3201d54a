/* Snapshots that no process has given. */
#pragma once

#include "facts/snapshot.h"

enum { MOST_WORKERS = 64 };

/* With room for so many threads. Returns its argument. */
struct snapshot *new_snapshot(struct snapshot *snapshot);
struct thread *add_thread(struct snapshot *snapshot, enum wait_kind kind, uint64_t wakeups);
void add_clients(struct snapshot *snapshot, struct waiting_clients clients);
