/* The environment in which `run` and `check` start CMD. These change this process's own. */
#pragma once

#include "base/error.h"

/* Adds the library, found beside this executable or in ../lib, to LD_PRELOAD. */
bool environment_preload(struct error *error);

/* Caps every pool that can be capped from outside at `workers`. */
void environment_squeeze(int workers);
