/* What is wrong with one queue, regardless of whose fault it is. */
#pragma once

#include "judge/scene.h"

/* The trend of a backlog is noisy, and may take more than one stall time to show. */
enum { TREND_STALLS = 2 };

/* The graph is solved by now. */
struct diagnosis diagnose(struct scene *scene, struct queue *queue);

/* Whether it grew only as its stall began, and is about to show whether that is over. */
bool is_settling(const struct queue *queue, int64_t stall_ms);

/* Whether work waits behind mostly blocked workers. This is a weaker test than that for a
 * saturation, so that an episode near the limit does not come and go. */
bool is_strained(const struct timing *timing, int64_t stall_ms);
