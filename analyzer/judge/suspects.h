/* Signs of trouble that nothing explains. Each is a suspect, and only if nothing better is shown of
 * its process. */
#pragma once

#include "judge/scene.h"

/* Of a queue whose diagnosis is a suspect. */
bool suspect_is_worth_telling(const struct scene *scene, const struct queue *queue);

void suspect_unserved_clients(struct scene *scene);
void suspect_standstills(struct scene *scene);

/* Several threads have waited so long for a lock whose owner is blocked, and somebody has asked. */
bool holds_up_a_line(const struct scene *scene, const struct waiter *owner, int64_t least_ms);
void suspect_held_locks(struct scene *scene);
