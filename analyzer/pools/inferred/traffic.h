/* What each call means to the queue that it touches: a take, a submit, an idle wait, or a doubt. */
#pragma once

#include "pools/inferred/queue.h"

/* Fills in the muster of each resource's queue, and marks the tallies and histories. */
void traffic_measure(struct census *census, const struct record_cache *records);
