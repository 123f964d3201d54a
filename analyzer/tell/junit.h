/* JUnit XML: one test case for each finding, and one for the run. */
#pragma once

#include "tell/summary.h"

#include <stdio.h>

/* `findings` is a list, or NULL. Those weaker than the summary's `fail_on` pass, with output.
 * The run's case holds every stack of the overviews, which are of processes that timed out. */
void junit_write(FILE *out, const struct finding *findings, const struct overview *const *overviews,
                 size_t overview_count, const struct summary *summary);
