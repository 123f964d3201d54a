/* Prometheus text: the latest state of each watched process, and counts of findings. */
#pragma once

#include "model/finding.h"

#include <stdio.h>

struct metrics;

struct metrics *metrics_create(void);
void metrics_destroy(struct metrics *metrics);

/* One for each call of a watcher's listener. They copy what they need. */
void metrics_note_overview(struct metrics *metrics, const struct overview *overview);
void metrics_note_finding(struct metrics *metrics, const struct finding *finding);
void metrics_note_recovery(struct metrics *metrics, const struct recovery *recovery);
void metrics_note_departure(struct metrics *metrics, pid_t pid);

void metrics_write(FILE *out, const struct metrics *metrics);
