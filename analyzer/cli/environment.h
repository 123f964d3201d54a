/* The environment in which `run` and `check` start CMD. These change this process's own. */
#pragma once

#include "base/error.h"

/* Adds the library, found beside this executable or in ../lib, to LD_PRELOAD. */
bool environment_preload(struct error *error);

/* After what is there, since a sanitizer's runtime insists on coming first. */
void environment_append(const char *variable, char separator, const char *addition);
