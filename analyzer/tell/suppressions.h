/* Known findings to keep quiet about, one `kind:pattern` a line, in the sanitizers' style. */
#pragma once

#include "base/error.h"
#include "judge/finding.h"

#include <stdio.h>

struct suppressions;

/* Reads to the end of `in`, which messages call `path`. */
struct suppressions *suppressions_read(FILE *in, const char *path, struct error *error);

/* These three take NULL as no suppressions. */
void suppressions_free(struct suppressions *suppressions);
/* True if a line matches, and counts it for that line. */
bool suppressions_match(struct suppressions *suppressions, const struct finding *finding);
/* How often each line matched, and with `warn_unused` a warning for each that never did. */
void suppressions_print_use(FILE *out, const struct suppressions *suppressions, bool warn_unused);

/* The line that would suppress this finding and no other, under a comment that says what it is. */
void suppressions_print_line_for(FILE *out, const struct finding *finding);
