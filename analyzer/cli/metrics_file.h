/* Keeps a Prometheus text file up to date. A reader sees the old contents or the new, whole. */
#pragma once

#include "base/error.h"
#include "tell/metrics.h"

/* All zero, it is not in use. */
struct metrics_file {
    struct metrics *metrics;
    char *path;
    bool is_of_one_run; /* named with "%p", so no later watcher would replace it */
    mode_t mode;
    int64_t due_ms;       /* set it to 0 for news that should not wait */
    struct error trouble; /* the first failure; empty if there was none */
};

/* A NULL pattern or a failure leaves the file not in use. "%p" is this process's id. */
bool metrics_file_open(struct metrics_file *file, const char *pattern, struct error *error);
/* Writes it if that is due. */
void metrics_file_tend(struct metrics_file *file, int64_t now_ms);
/* Leaves word that watching has ended, or removes a file of one run. */
void metrics_file_close(struct metrics_file *file);
