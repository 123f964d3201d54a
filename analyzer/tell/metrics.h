/* Prometheus text: the latest state of each watched process, and counts of findings. */
#pragma once

#include "judge/finding.h"

#include <stdio.h>

struct metrics;

/* `service` labels every series, so that the files of two watchers can be collected together. */
struct metrics *metrics_create(const char *service);
/* For the agent of a whole machine. No series then has a pid or a pool's id, which a restart would
 * change, and those of processes that are otherwise alike are added up. */
void metrics_speak_for_machine(struct metrics *metrics, const char *machine);
void metrics_destroy(struct metrics *metrics);

/* One for each call of a watcher's listener. They copy what they need. */
void metrics_note_overview(struct metrics *metrics, const struct overview *overview);
void metrics_note_finding(struct metrics *metrics, const struct finding *finding);
void metrics_note_recovery(struct metrics *metrics, const struct recovery *recovery);
void metrics_note_departure(struct metrics *metrics, pid_t pid);
/* What an agent surveys, of which it looks at only a few at a time. */
void metrics_note_survey(struct metrics *metrics, size_t processes, size_t unreadable);
/* Watching is over, so nothing more is said of any process. */
void metrics_note_end(struct metrics *metrics);

/* The time lets an alert tell that the writer has died. */
void metrics_write(FILE *out, const struct metrics *metrics, int64_t unix_ms);
