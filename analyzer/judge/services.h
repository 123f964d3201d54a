/* The resolver of pools. Sources see one process each, and this joins what they have proposed:
 * the processes that serve the same listeners are one service, and their workers one pool. */
#pragma once

#include "judge/scene.h"

/* Adds the services, each with its relay, and with its front if it has one. */
void services_resolve(struct scene *scene);

/* NULL if none in the round serves that listener. */
struct service *service_on(const struct scene *scene, uint64_t listener);
/* Its entry for that listener, or NULL. */
struct waiting_clients *clients_on(struct waiting_clients *list, uint64_t listener);

/* Adds the counts of `part`, and keeps the longest waits. */
void clients_add(struct waiting_clients *sum, const struct waiting_clients *part);
#define NO_CLIENTS ((struct waiting_clients){.longest_unread_ms = -1, .longest_unanswered_ms = -1})

/* The first of its processes that somebody has asked about, or NULL. */
struct host *service_subject(const struct service *service);
