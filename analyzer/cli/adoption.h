/* Which processes of a tree must be watched from outside? The library registers a process at its
 * first thread. That leaves out one that does not load it, and a service that has no second thread,
 * such as a pre-fork master or its worker. Regular scans find both. */
#pragma once

#include "cli/descendants.h"
#include "cli/options.h"
#include "watch/watcher.h"

struct adoption {
    const struct options *options;
    struct watcher *watcher;
    struct watch_listener listener;
    struct descendants descendants;
    int64_t due_ms, period_ms; /* of the next scan */
    uint64_t activity;         /* changes whenever the tree is seen to do anything, */
    int64_t active_ms;         /* as it last did at this time */

    pid_t command;
    const char *obstacle; /* to its loading the library; NULL once that is accounted for */
};

/* Under `attach` and `top`, the first scan adopts all the descendants. */
void adoption_init(struct adoption *adoption, const struct options *options, pid_t root,
                   struct watcher *watcher, struct watch_listener listener);
void adoption_deinit(struct adoption *adoption);

/* The process that is about to execute the command of `run` or `check`, or just has. */
void adoption_set_command(struct adoption *adoption, pid_t command);

/* Scans if that is due, and returns the milliseconds until it is again. */
int64_t adoption_tend(struct adoption *adoption);
/* Watches every process of the tree, whatever it is. */
void adoption_take_all(struct adoption *adoption);
/* Once the whole tree has done nothing for the stall time, watches the rest of it too, as far as it
 * may be read. True if that has added a process. */
bool adoption_take_resting(struct adoption *adoption);
/* Says so if the command could not load the library, and ended before it was adopted. */
void adoption_finish(struct adoption *adoption);
