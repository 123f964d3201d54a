#pragma once

#include "runtimes/managed/inquiry.h"

/* The ways in which C# code blocks, each with its fix. */
extern const struct blocking_call DOTNET_CALLS[];
