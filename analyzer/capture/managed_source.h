/* A `struct pool_source` over any runtime's reader, with the time given so that it can be tested.
 */
#pragma once

#include "capture/runtimes/runtime.h"

void *managed_source_open(const struct runtime_reader *reader, struct look_context *context);
void managed_source_look(void *state, struct look_context *context, int64_t now_ms);
void managed_source_relearn(void *state, struct look_context *context);
void managed_source_close(void *state);
