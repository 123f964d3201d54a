/* What does each waiter need in order to go on? Its source may have shown that. If not, its wait
 * may be on a link, and then needs whatever serves the far end. A call to the process's own port is
 * such a link like any other. */
#pragma once

#include "judge/scene.h"

/* After the clocks, the crowds and the standstills. */
void wants_connect(struct scene *scene);

/* What serves the far end: a queue, a waiter or a host. NULL if that is not in the round.
 * The process that waits, `from`, counts only if no other has that end. */
struct node *link_target(const struct scene *scene, const struct link *link,
                         const struct host *from);
