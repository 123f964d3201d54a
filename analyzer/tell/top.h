/* The live view of a process and its workers, kept up from a stream of overviews. */
#pragma once

#include "judge/finding.h"

#include <stdio.h>

struct top;

struct top *top_create(void);
void top_destroy(struct top *top);

/* One for each call of a watcher's listener. They copy what they need. */
void top_note_overview(struct top *top, const struct overview *overview, int64_t now_ms);
void top_note_finding(struct top *top, const struct finding *finding);
void top_note_recovery(struct top *top, const struct recovery *recovery);
void top_note_departure(struct top *top, pid_t pid);

/* The view as plain lines, for a pipe. */
void top_print(FILE *out, const struct top *top);
