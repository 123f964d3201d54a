/* What the names of well-known functions say about a waiting thread. */
#pragma once

#include "facts/wait.h"

/* The kind of wait that the innermost frames make of a `coarse` one, or `coarse` itself. */
enum wait_kind frames_wait_kind(const struct stack *stack, enum wait_kind coarse);
