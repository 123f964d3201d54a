/* One self-contained page: wait-for graph, timeline, and stacks with their source lines. */
#pragma once

#include "tell/summary.h"

#include <stdio.h>

/* `findings` is a list. Any of the three may be NULL. */
void html_write(FILE *out, const struct finding *findings, const struct overview *overview,
                const struct summary *summary);
