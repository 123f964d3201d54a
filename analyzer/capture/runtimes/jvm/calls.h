#pragma once

#include "capture/runtimes/runtime.h"

/* The ways in which Java code blocks, each with its fix. */
extern const struct blocking_call JAVA_CALLS[];
