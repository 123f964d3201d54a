#pragma once

#include "runtimes/managed/inquiry.h"

/* The ways in which Java code blocks, each with its fix. */
extern const struct blocking_call JAVA_CALLS[];
