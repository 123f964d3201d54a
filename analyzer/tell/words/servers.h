/* The settings of common servers, for advice. A server's name decides nothing else. Results are
 * printable; "" says that none is known. */
#pragma once

#include "judge/finding.h"

/* "MaxRequestWorkers" */
const char *workers_setting(const char *program, const char *script);
/* "maxclients" */
const char *connections_setting(const char *program, const char *script);
/* "lock_timeout limits such waits" */
const char *say_lock_timeout(struct arena *arena, const char *program);
