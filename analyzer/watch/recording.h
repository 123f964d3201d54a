/* A watch as its facts, one JSON line for each round, so that it can be judged again with no
 * process. A recording holds names and counts, and no memory of the host. It is data for tests and
 * for finding out why a verdict was wrong, and its form may change with any release. */
#pragma once

#include "base/error.h"
#include "base/id_table.h"
#include "facts/round.h"

#include <stdio.h>

struct recorder {
    int fd; /* -1 if nothing is recorded */
    size_t bytes;
    struct id_table stacks; /* those that have been written, by hash */
};

/* `path` may be NULL. The file is appended to, and "%p" in its name stands for the watcher's pid.
 */
void recorder_init(struct recorder *recorder, const char *path);
void recorder_deinit(struct recorder *recorder);
void recorder_add(struct recorder *recorder, const struct round *round);

/* Calls `take` with each round in turn. It may change the facts, which last until it returns. */
typedef void round_taker(void *context, struct round *round, struct snapshot *snapshots);
bool recording_play(FILE *in, const char *path, round_taker *take, void *context,
                    struct error *error);
