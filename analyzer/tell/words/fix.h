/* What to do about a finding. Results are printable; "" says nothing. */
#pragma once

#include "judge/finding.h"

/* "at svc.c:16, continue in a callback, ..." */
const char *say_fix(struct arena *arena, const struct finding *finding);
/* What buys time until then. */
const char *say_stopgap(struct arena *arena, const struct finding *finding);
