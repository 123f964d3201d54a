/* What has been found so far. It grows with the number of bugs, not with how often they strike. */
#pragma once

#include "tell/fingerprint.h"
#include "tell/summary.h"

#include <uthash.h>

/* How much has been said about a bug lately; see repeats.h. */
struct rate_limit {
    int64_t window_began_ms, unshown_since_ms;
    int shown;
    unsigned kinds; /* a bit for each that has ever been shown */
    uint64_t unshown;
};

/* All findings with one fingerprint. */
struct bug {
    struct fingerprint fingerprint;
    struct arena arena;
    struct finding *finding; /* the latest of the strongest */
    uint64_t count[FINDING_KINDS];
    struct recovery recovery; /* of its latest episode; all zero while that lasts */
    struct rate_limit rate_limit;
    UT_hash_handle hh;
};

/* A pool that is in trouble now. */
struct logged_episode {
    uint64_t key;
    pid_t pid;
    struct bug *bug;
    enum finding_kind kind;
    bool proven;
    int64_t began_ms;
    enum finding_kind present; /* what it amounts to now, which may be less than `kind` */
    int64_t moved_ms;          /* when its pool last moved */
    bool shown;
    struct arena arena;
    const struct finding *withheld; /* in `arena`; NULL once it is shown */
    UT_hash_handle hh;
};

/* All zero, it is empty. */
struct finding_log {
    struct bug *bugs;
    struct logged_episode *episodes;
};

void finding_log_deinit(struct finding_log *log);

/* Starts the finding's episode, or strengthens it. A hazard is over when it is found, and its
 * episode is for the caller to end. */
struct logged_episode *finding_log_enter(struct finding_log *log, const struct finding *finding,
                                         int64_t now_ms);
/* True of a hazard whose bug has already done worse. */
bool finding_log_is_old_news(const struct finding_log *log, const struct finding *finding);
/* NULL if the finding's pool is in none. */
struct logged_episode *finding_log_episode(const struct finding_log *log,
                                           const struct finding *finding);
/* Notes what the latest look made of the episode. */
void finding_log_update(struct logged_episode *episode, enum finding_kind present,
                        int64_t stalled_ms, int64_t now_ms);
/* Counts the episode as what it turned out to be. */
void finding_log_correct(struct logged_episode *episode, const struct recovery *recovery);
void finding_log_end(struct finding_log *log, struct logged_episode *episode);

/* Milliseconds until some deadlock is proven or has lasted `confirm_ms`; INT64_MAX if none is on.
 */
int64_t finding_log_until_certain(const struct finding_log *log, int64_t confirm_ms,
                                  int64_t now_ms);

/* The same until some pool has been starved, or worse, for `limit_ms`. */
int64_t finding_log_until_stalled(const struct finding_log *log, int64_t limit_ms, int64_t now_ms);

/* Fills in `findings` and `worst`, and returns one finding for each bug, strongest first. */
struct finding *finding_log_sum_up(struct finding_log *log, struct summary *summary);
uint64_t bug_sightings(const struct bug *bug);
