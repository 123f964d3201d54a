/* Of the queues that are unwell, which are causes and which victims? One incident is one finding,
 * however many pools and processes it holds up. */
#pragma once

#include "judge/scene.h"

/* Sets the scene's findings, strongest first. Every queue has its diagnosis by now. */
void blame_causes(struct scene *scene);
