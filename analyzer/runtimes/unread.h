/* Runtimes that run their programs' tasks in ways of their own, and that no source reads. Their
 * threads tell little: a parked thread may stand for no work, or for a thousand stuck requests. */
#pragma once

#include "target/target.h"

/* Its name, as "Go"; or NULL. */
const char *unread_runtime_of(struct target *target);
