/* What `run` and `check` share: CMD under the library, and whatever escapes the library under watch
 * from outside. */
#pragma once

#include "cli/adoption.h"
#include "cli/child.h"
#include "cli/reporter.h"

struct launch {
    struct reporter reporter;
    struct child child;
    struct adoption adoption;
};

/* Returns 0, or complains and returns the status to exit with. Either way, deinit it. */
int launch_init(struct launch *launch, const struct options *options);
void launch_deinit(struct launch *launch);

/* Waits for at most `limit_ms`, and does all that is due. */
void launch_step(struct launch *launch, int64_t limit_ms);
/* Takes in the last words of the processes, and notes how CMD ended. */
void launch_finish(struct launch *launch);

/* The first steps of launch_init(), for a watcher that is not CMD's parent. Both complain when they
 * fail. The invitation is a "NAME=value" for CMD, or empty if the library cannot be used. */
const char *launch_prepare_watcher(struct reporter *reporter, const struct options *options);
bool launch_prepare_environment(const char *invitation, const struct options *options,
                                struct squeeze *squeeze);
