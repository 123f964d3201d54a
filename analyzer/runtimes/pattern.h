#pragma once

#include <fnmatch.h>
#include <stdbool.h>

/* Whether `text` matches a pattern of fnmatch(3), with "@(a|b)" for a choice. NULL matches none. */
static inline bool matches(const char *text, const char *pattern)
{
    return text && fnmatch(pattern, text, FNM_EXTMATCH) == 0;
}
