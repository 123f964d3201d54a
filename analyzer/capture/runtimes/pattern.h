#pragma once

#include <stdbool.h>

/* Whether `text` matches a pattern of fnmatch(3), with "@(a|b)" for a choice. NULL matches none. */
bool matches(const char *text, const char *pattern);
