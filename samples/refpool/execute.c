#include "future.h"

void refpool_execute(struct refpool *pool, struct future *task)
{
    (void)pool;
    struct future *handed_over = task->task ? task->task(task->argument) : NULL;
    if (handed_over)
        refpool_follow(task, handed_over);
    else
        refpool_complete(task);
    future_release(handed_over);
}
