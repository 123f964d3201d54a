/* The report for people. Whatever bytes a host supplies, they reach the terminal as plain text. */
#pragma once

#include "tell/summary.h"

#include <stdio.h>

struct text_style {
    bool colour;
    bool all;   /* every merged stack and every frame, however many screens that takes */
    bool dated; /* for text that is read long after */
};

/* This finding alone. With an overview and a summary after it, it fits one screen. */
void text_finding(FILE *out, const struct finding *finding, struct text_style style);
/* A list, strongest first, in about the room of one: those that do not fit get a line each. */
void text_findings(FILE *out, const struct finding *findings, struct text_style style);

void text_recovery(FILE *out, const struct recovery *recovery, struct text_style style);
/* One line for `count` more episodes like `finding`, within `period_ms`, that were not printed. */
void text_repeats(FILE *out, const struct finding *finding, uint64_t count, int64_t period_ms,
                  struct text_style style);
void text_caveat(FILE *out, pid_t pid, const char *program, const struct caveat *caveat,
                 struct text_style style);

/* The table of pools and thread groups, without the caveats. */
void text_overview(FILE *out, const struct overview *overview, struct text_style style);
/* What was watched, what was not, and last the verdict. */
void text_summary(FILE *out, const struct summary *summary, struct text_style style);
