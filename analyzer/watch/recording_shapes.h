/* The plain fields of the facts, as a recording holds them. What points from one fact to another is
 * written by recording.c. */
#pragma once

#include "tell/json/schema.h"

extern const struct shape recorded_round, recorded_snapshot, recorded_thread, recorded_pool,
    recorded_resource, recorded_link, recorded_need, recorded_hazard;
