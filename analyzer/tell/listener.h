/* Whoever is told what a watch finds. */
#pragma once

#include "judge/finding.h"

/* Arguments are valid during the call only. Any member may be NULL. */
struct watch_listener {
    void *context;
    /* Once per episode, and again if it turns into a stronger kind. */
    void (*finding)(void *context, const struct finding *finding);
    void (*recovery)(void *context, const struct recovery *recovery);
    /* After each look while an episode is open: what it amounts to at present, and for how long
     * nothing has moved. `finding` is the last one reported. */
    void (*episode_lasts)(void *context, const struct finding *finding, enum finding_kind now,
                          int64_t stalled_ms);
    /* Each caveat once per process. */
    void (*caveat)(void *context, pid_t pid, const char *program, const struct caveat *caveat);
    /* After each look. Stacks and names of sites are there only if `asked`. */
    void (*overview)(void *context, const struct overview *overview);
    /* When a process registers, and again when --squeeze has lowered a count for it. */
    void (*host_facts)(void *context, pid_t pid, bool was_squeezed);
    /* The process has ended, or is no longer watched. */
    void (*departure)(void *context, pid_t pid);
};
