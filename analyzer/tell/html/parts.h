/* The parts of the page. Each escapes what it writes. */
#pragma once

#include "judge/finding.h"

#include <stdio.h>

struct sheet {
    FILE *out;
    struct arena *arena;
    uid_t uid; /* of the finding that is being written */
};

extern const char html_style[];

/* `format` is markup, in which each %s stands for printable text and each %d for an int. Every part
 * writes through this, so no text can turn into markup. */
void emit(const struct sheet *sheet, const char *format, ...) __attribute__((format(printf, 2, 3)));

void html_chain(const struct sheet *sheet, const struct finding *finding);

/* These take a finding whose waiters are folded. */
void html_graph(const struct sheet *sheet, const struct finding *finding);
void html_timeline(const struct sheet *sheet, const struct finding *finding);
void html_stacks(const struct sheet *sheet, const struct finding *finding);

/* The lines around a frame's own, if its file is at hand and looks like source. */
void html_source(const struct sheet *sheet, const struct frame *frame);
