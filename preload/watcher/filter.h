/* Will the host survive being enrolled? A seccomp filter that it has inherited may kill on any
 * system call, and cannot be read. So a throw-away child makes our calls first. */
#pragma once

#include <stdbool.h>

/* True at once if there is no filter. The answer is remembered, across fork too. */
bool filter_allows_enrolling(void);
