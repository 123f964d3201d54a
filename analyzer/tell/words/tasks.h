/* Which task each thread waits for. */
#pragma once

#include "judge/finding.h"

struct task_lines {
    const char **lines;
    size_t count;
};

/* "30358-30361 each wait for a task (scale), submitted at svc.c:15, not started": a line for waits
 * that would read alike. After `limit` lines, one more counts the rest. */
struct task_lines say_tasks(struct arena *arena, const struct waiters *waiters, size_t limit,
                            bool past);
