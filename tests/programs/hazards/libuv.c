/* hazards_libuv PARENTS: each task of libuv's pool runs a loop of its own, to wait for a request
 * that needs the same pool. With a parent for every worker, that is a deadlock. */
#include "rounds.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <uv.h>

static uv_barrier_t all_started;

static void child(uv_work_t *request)
{
    (void)request;
    usleep(STEP_US);
}

static OWN_FRAME void parent(uv_work_t *request)
{
    uv_loop_t loop;
    uv_loop_init(&loop);
    uv_barrier_wait(&all_started);
    uv_work_t nested = {.data = request};
    uv_queue_work(&loop, &nested, child, NULL);
    uv_run(&loop, UV_RUN_DEFAULT); /* runs a private loop */
    uv_loop_close(&loop);
}

int main(int argc, char **argv)
{
    long count = argc == 2 ? strtol(argv[1], NULL, 10) : 0;
    if (count < 1 || count > WORKERS)
        return 2;
    setenv("UV_THREADPOOL_SIZE", (char[]){'0' + WORKERS, 0}, true);
    uv_barrier_init(&all_started, count);
    while (next_round(true)) {
        uv_work_t parents[WORKERS];
        for (long i = 0; i < count; i++)
            uv_queue_work(uv_default_loop(), &parents[i], parent, NULL);
        uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    }
    puts("done");
    return 0;
}
