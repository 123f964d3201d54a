/* A GitHub Actions workflow command that annotates the guilty line. */
#pragma once

#include "judge/finding.h"

#include <stdio.h>

/* An error if the finding `fails` the run, else a warning. `workspace` is the checkout's absolute
 * path ($GITHUB_WORKSPACE), or NULL. */
void github_annotate(FILE *out, const struct finding *finding, bool fails, const char *workspace);
