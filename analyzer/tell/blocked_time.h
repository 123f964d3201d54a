/* Where the workers of a saturated pool spend their blocked time. One look at a large pool is
 * sample enough, but an event loop shows one site at a time, so it takes several. */
#pragma once

#include "judge/scene.h"

/* All zeroes to begin with. */
struct blocked_time {
    struct id_table pools;
};

void blocked_time_deinit(struct blocked_time *time);

/* Samples the cause of a finding. Once there are samples enough, it gives the cause its `sites`,
 * puts the workers at the largest first, and returns true. */
bool blocked_time_sample(struct blocked_time *time, const struct scene *scene,
                         struct finding *finding);
