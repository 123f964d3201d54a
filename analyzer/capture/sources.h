/* The sources of pools that stand between a program's own description and the dry run. */
#pragma once

#include "capture/threads/source.h"

/* In the order in which they may claim threads. */
extern const struct pool_source *const pool_sources[];
extern const size_t pool_source_count;

extern const struct pool_source dotnet_source, jvm_source, python_source, go_source, script_source;
