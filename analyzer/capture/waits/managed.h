/* What is a blocked thread of .NET, the JVM or CPython waiting for? Its reader follows the objects.
 * What they leave open is for the judge to infer. */
#pragma once

#include "capture/pools/managed/managed.h"

/* Names each wait by its blocking call, and has the reader follow those that matter. */
void managed_read_waits(struct managed_look *look);

/* Follows managed_track_progress(), which tells a loop that retries from a single wait. */
void managed_infer_waits(struct managed_look *look);

/* Adds a hazard for each worker that waited for its own pool, and has gone on. */
void managed_find_hazards(struct managed_look *look);
