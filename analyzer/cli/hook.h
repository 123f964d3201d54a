/* The command of --on-finding. A process of its own starts each run of it, so that a slow command
 * never holds up the watcher, and none is part of the tree that `check` watches and ends. */
#pragma once

#include "base/error.h"
#include "cli/buffered_writer.h"

/* All zero, it is not in use. */
struct hook {
    bool in_use;
    struct buffered_writer runner;
    struct error trouble; /* the first failure; empty if there was none */
};

/* A NULL command or a failure leaves the hook not in use. Call it before becoming a subreaper.
 * With `detach`, the command does not share this process's stderr. */
bool hook_open(struct hook *hook, const char *command, bool detach, struct error *error);
void hook_run(struct hook *hook, const char *json_line);
/* Passes on what was held up, if that is possible now. */
void hook_tend(struct hook *hook);
/* Gives commands that are still running a moment, and then leaves them to it. */
void hook_close(struct hook *hook);
