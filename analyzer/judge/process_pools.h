/* A pool whose queue is in one process and whose workers are others, as in a job runner. */
#pragma once

#include "judge/scene.h"

/* Gives each such pool its members, if all of its workers are in the round. */
void process_pools_resolve(struct scene *scene);
