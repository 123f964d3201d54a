/* Judges the waits that threads have latched. */
#pragma once

#include "pools/inferred/inference.h"

struct hazards {
    struct sighting *sightings; /* the places that have been reported */
};

void hazards_deinit(struct hazards *hazards);

bool hazards_are_latched(const struct record_cache *records);

/* Adds each new hazard to the snapshot, and frees the latches. Runs after every source. */
void hazards_judge(struct hazards *hazards, const struct inference *inference,
                   struct look_context *look);
