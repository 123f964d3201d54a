#include "tasks.h"

#include <uv.h>

static uv_loop_t loop;

static void task(uv_work_t *request)
{
    (void)request;
    run_task();
}

void start_pool(void)
{
    uv_loop_init(&loop);
}

void run_batch(void)
{
    static uv_work_t requests[BATCH];
    for (int i = 0; i < BATCH; i++)
        uv_queue_work(&loop, &requests[i], task, NULL);
    uv_run(&loop, UV_RUN_DEFAULT);
}
