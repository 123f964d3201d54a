/* Who holds a resource whose source could not say? Nothing records who has a semaphore's permits.
 * But code gives a permit back in the function that took it, so whoever is further on in that
 * function has one. This is the one such rule, for threads and coroutines of every language. */
#pragma once

#include "judge/scene.h"

void holders_infer(struct scene *scene);
