/* A short EventPipe session over the runtime's diagnostics socket. It runs no managed code in the
 * host, so it works while the thread pool does not. */
#pragma once

#include "capture/runtimes/dotnet/exchange.h"

/* Samples every managed thread for `duration_ms`. `stream` is set to a part of the reply. */
bool eventpipe_sample(const struct target *target, int duration_ms, struct exchange *session,
                      struct cursor *stream, struct error *error);
