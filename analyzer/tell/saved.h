/* Findings that outlive their snapshot: read back from JSON lines, or copied. */
#pragma once

#include "base/error.h"
#include "tell/summary.h"

#include <stdio.h>

/* One line of a saved report. Exactly one of the four is set. */
struct saved_line {
    struct finding *finding;
    struct recovery *recovery;
    struct overview *overview;
    struct summary *summary;
    struct saved_line *prev, *next;
};

/* Reads to the end of `in`, which messages call `path`. After a failure, `lines` still holds all
 * that came before the fault, and what follows a line that was merely cut off. A file with no lines
 * is no failure. */
bool saved_read(struct arena *arena, FILE *in, const char *path, struct saved_line **lines,
                struct error *error);

/* Deep copies, on no list. */
struct finding *keep_finding(struct arena *arena, const struct finding *finding);
struct overview *keep_overview(struct arena *arena, const struct overview *overview);

/* Replaces each stack of a line with what `rename` makes of it. Fingerprints follow the names. */
typedef const struct stack *stack_renamer(void *context, const struct stack *saved);
void saved_rename(struct saved_line *line, stack_renamer *rename, void *context);
