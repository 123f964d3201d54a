/* The one scheduler. It owns the clock and the budgets, and decides when each process is looked at
 * and how much is asked. It measures what a round has cost, and pauses in proportion.
 *
 * A *glance* reads only the library's record, and costs next to nothing. A *look* captures all the
 * facts of a process, and goes *deep* if it also reads stacks, coroutines and links. */
#pragma once

#include "capture/evidence.h"
#include "judge/outlook.h"
#include "tell/episodes.h"
#include "watch/settings.h"

/* Of the whole watcher. */
struct schedule {
    const struct watch_settings *settings;
    int64_t watched_ms; /* stands still while the watcher is stopped or the machine suspended */
    int64_t ticked_ms, expected_ms; /* by the system's clock: the last tick, and the next */
    int64_t credit_us;              /* CPU time that may be spent on hunches */
    /* What one look, and one glance, at every process costs. */
    int64_t looks_us, glances_us;
};

/* Of one process. Times are by the system's clock, but for `looked_at_ms`. */
struct pace {
    bool is_registered, has_record, has_sources;
    int64_t began_ms;
    int64_t glance_due_ms, sources_due_ms, sources_pause_ms;
    struct glance glance;  /* the last */
    bool has_fresh_glance; /* taken just now, so that a look needs no other */

    unsigned looks;
    int64_t looked_ms, looked_at_ms;
    int64_t round_us, own_us, glance_us; /* costs: of its last round, its share of that, a glance */

    int64_t budget_us; /* of its next routine look */

    /* As of its last round. */
    struct outlook outlook; /* without the pointers */
    char unsure[256];
    struct open_episodes episodes;
    bool wants_report, expects_proof, lacks_company;
    bool is_hurried; /* somebody has seen a reason for the next look */
    int64_t report_pause_ms, report_due_ms, depth_pause_ms, depth_due_ms, doubted_ms;
    int64_t crowded_ms; /* since when every deep look has shown a crowd; or 0 */
};

struct look_plan {
    bool is_thorough; /* somebody is waiting for the answer */
    bool goes_deep;
    bool is_for_report;
    int64_t budget_us; /* for the sandbox */
};

/* What a round has shown and cost. */
struct round_result {
    struct look_plan plan;
    struct outlook outlook;
    struct open_episodes episodes;
    enum news news;
    bool lacks_company; /* it must be looked at together with processes that it was not */
    int64_t began_ms, cost_us;
    size_t processes;
};

void schedule_init(struct schedule *schedule, const struct watch_settings *settings);
/* Brings `watched_ms` up to date, and returns it. */
int64_t schedule_tick(struct schedule *schedule);
/* The watcher is about to sleep, or to work, until then. Any longer, and it was held up. */
void schedule_expect(struct schedule *schedule, int64_t until_ms);
/* Of this process and the sandboxes that it has ended. */
int64_t spent_cpu_us(void);

void pace_init(struct pace *pace, bool is_registered, bool has_record);
void pace_deinit(struct schedule *schedule, struct pace *pace);

void pace_note_glance(struct schedule *schedule, struct pace *pace, struct glance glance,
                      int64_t cost_us);
/* Whether it is time to see if a runtime has been loaded. It then counts as done. */
bool pace_take_source_search(struct pace *pace, bool is_looking);
void pace_note_round(struct schedule *schedule, struct pace *pace,
                     const struct round_result *result);

bool pace_is_due(const struct schedule *schedule, const struct pace *pace, int64_t now_ms);
/* When the next glance or look is due. */
int64_t pace_next_ms(const struct schedule *schedule, const struct pace *pace);
/* Adds what this process calls for to the plan of its round. */
void pace_plan(const struct schedule *schedule, const struct pace *pace, struct look_plan *plan);
struct look_plan plan_for_report(struct look_plan plan);
/* Whether what the last round has found is to be looked at again at once, with every stack. */
bool pace_wants_report_now(const struct pace *pace);

/* Whether a few more looks may turn what it shows into a finding. */
bool pace_is_undecided(const struct pace *pace);
