/* JSON lines, as docs/json.md describes them. Each object is a new reference. */
#pragma once

#include "tell/summary.h"

#include <jansson.h>
#include <stdio.h>

enum { JSON_SCHEMA = 1 };

json_t *json_of_finding(const struct finding *finding);
json_t *json_of_recovery(const struct recovery *recovery);
json_t *json_of_overview(const struct overview *overview);
json_t *json_of_summary(const struct summary *summary);

/* Releases `object` and returns it as one line with its newline, for the caller to free. Appended
 * with one write(), it cannot be torn by another writer. */
char *json_take_line(json_t *object);
