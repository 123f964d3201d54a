/* The methods of .NET's libraries that a thread may wait in. */
#pragma once

#include "capture/runtimes/runtime.h"

extern const struct blocking_call DOTNET_CALLS[];

/* WAIT_NONE if it is none of them. */
enum wait_kind dotnet_call_kind(const char *function);
