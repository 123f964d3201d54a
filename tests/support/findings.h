/* Assertions on what a process wrote to its --json file. */
#pragma once

#include "support/process.h"

#include <jansson.h>

/* Arrays of the whole lines written so far: all of them, or the findings only. */
json_t *json_lines(const char *path);
json_t *findings(const struct process *process);

/* Waits for the first line of this "kind": "deadlock", "hazard", "recovery" and so on. */
json_t *await_finding(struct process *process, const char *kind);
/* Waits until the process and its watcher are gone; then there must be no finding. */
void assert_no_finding(struct process *process);
/* The same, with exit status 0. */
void assert_healthy(struct process *process);

/* Follows keys and indexes, as in "pool.waiters.0.count". NULL if nothing is there. */
json_t *json_at(json_t *value, const char *path);
void assert_json_int(json_t *value, const char *path, json_int_t expected);
void assert_json_text(json_t *value, const char *path, const char *expected);
const char *json_describe(json_t *value);

/* The first frame, anywhere within `value`, whose function holds `function`; or NULL. */
json_t *find_frame(json_t *value, const char *function);
void assert_frame(json_t *value, const char *function);
/* Some frame within `value` is at the line of `source`, a path from the top of the source tree,
 * that holds `marker`. */
void assert_frame_at(json_t *value, const char *source, const char *marker);
/* The same two, of the one frame that a finding blames. */
void assert_culprit(json_t *finding, const char *function);
void assert_culprit_at(json_t *finding, const char *source, const char *marker);
