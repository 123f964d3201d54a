/* The way of an incident through several processes, in words. Results are printable; "" says
 * nothing. */
#pragma once

#include "judge/finding.h"

/* "python3 backend.py (pid 41, unit shop.service) \"worker: idle\"" */
const char *say_identity(struct arena *arena, const char *program, pid_t pid,
                         const struct process_identity *identity);
/* "8 workers wait for 127.0.0.1:8000 in page (gateway.py:9)" */
const char *say_step(struct arena *arena, const struct step *step);
/* What lies beyond the last step, if its waits lead on: "that is on another machine". */
const char *say_beyond(const struct finding *finding);

/* NULL if the finding has no chain. */
const struct step *last_step(const struct finding *finding);

/* For a finding whose chain has several steps; else "". */
const char *say_chain_headline(struct arena *arena, const struct finding *finding);
/* What an operator can do about the end of the chain; "" if the first process's code must change.
 */
const char *say_chain_fix(struct arena *arena, const struct finding *finding);
/* Whether its waits end at something that any number of workers would queue for. */
bool chain_ends_in_lock(const struct finding *finding);
