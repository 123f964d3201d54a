/* Turns findings, which come and go from round to round, into incidents: one report for each
 * stronger kind, and one recovery once the trouble has stayed away for the stall time. */
#pragma once

#include "tell/blocked_time.h"
#include "tell/listener.h"

/* All zeroes, but for the first three members, to begin with. */
struct episodes {
    const struct watch_listener *listener;
    /* Grows whenever the thread gets on, and can be asked after its process has gone. May be NULL.
     */
    uint64_t (*progress_of)(const void *context, pid_t pid, pid_t inner_tid);
    const void *context;

    struct episode *open;
    struct blocked_time blocked_time;
};

void episodes_deinit(struct episodes *episodes);

enum news {
    NEWS_NONE,
    NEWS_REPORTED,
    NEWS_NEEDS_STACKS,  /* held back until a round that is complete */
    NEWS_NEEDS_SAMPLES, /* held back until a few more of those, a moment apart */
};

/* Takes in one judged round: reports what is news, and ends the episodes that are over. */
enum news episodes_update(struct episodes *episodes, struct scene *scene);

/* Of the episodes in the scene's processes. */
struct open_episodes {
    bool any;
    bool any_finding;   /* that is more than a suspect */
    bool may_be_ending; /* the trouble of one did not show in the last round */
};

struct open_episodes episodes_in(const struct episodes *episodes, const struct scene *scene);

/* For a process that is gone: reports the end of the episodes that it had got over. */
void episodes_conclude(struct episodes *episodes, pid_t pid, int64_t now_ms);
