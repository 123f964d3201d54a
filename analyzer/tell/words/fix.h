/* What to do about a finding. Results are printable; "" says nothing. */
#pragma once

#include "judge/finding.h"

/* "at svc.c:16, continue in a callback, ..." */
const char *say_fix(struct arena *arena, const struct finding *finding);
/* What buys time until then. */
const char *say_stopgap(struct arena *arena, const struct finding *finding);
/* The setting that limits the cause's workers, if it is the pool of a common server. */
const char *say_setting(const struct finding *finding);
