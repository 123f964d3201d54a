/* What every form says about a finding. All results are printable, never NULL; "" says nothing.
 * A finding has at least one party, its cause. */
#pragma once

#include "tell/summary.h"

/* No wait of the cause leads anywhere that can be seen, but every thread that could end one is
 * blocked too. */
bool is_standstill(const struct finding *finding);
/* A lock cycle of one thread. */
bool is_relock(const struct finding *finding);

/* Connections wait to be accepted, and nothing else is wrong. */
bool accepts_no_more(const struct finding *finding);

/* "pool \"render\" is waiting on itself" */
const char *say_headline(struct arena *arena, const struct finding *finding);
/* What a finding is about: "pool \"render\"", "the server on port 80" */
const char *say_subject(struct arena *arena, const struct finding *finding);
/* "deadlock in render_page svc.c:16" */
const char *say_gist(struct arena *arena, const struct finding *finding);
/* "proven; ...", "inferred; ..." */
const char *say_evidence(struct arena *arena, const struct finding *finding);
/* Of a hazard: what it would take to deadlock. */
const char *say_risk(struct arena *arena, const struct finding *finding);

/* "GThreadPool, created at svc.c:23" */
const char *say_provenance(struct arena *arena, const struct party *party);
/* "64 tasks queued" */
const char *say_backlog(struct arena *arena, const struct party *party);
/* "8 of 8 workers blocked for 2.0 s, 64 tasks queued" */
const char *say_state(struct arena *arena, const struct party *party);
/* "56 of scale (svc.c:4), 8 from render_page (svc.c:15)" */
const char *say_origins(struct arena *arena, const struct party *party, size_t limit);

/* "8 workers" */
const char *say_members(struct arena *arena, const struct party *party, size_t count);
/* The same for some of them. A cycle may have both threads and coroutines. */
const char *say_group(struct arena *arena, const struct party *party,
                      const struct waiters *waiters);
/* "wait for tasks queued to this pool" */
const char *say_wait(struct arena *arena, const struct party *party, const struct waiters *waiters,
                     bool past);

/* "watched 3 processes, 2 pools and 1,024 tasks in 2.0 s" */
const char *say_watched(struct arena *arena, const struct summary *summary);
/* "FAILED: 1 deadlock; ..." */
const char *say_verdict(struct arena *arena, const struct summary *summary);
