#include <stdio.h>
#include <sys/stat.h>
#include <uv.h>

static long count_threads(void)
{
    struct stat tasks;
    stat("/proc/self/task", &tasks);
    return (long)tasks.st_nlink;
}

static void do_nothing(uv_work_t *work)
{
    (void)work;
}

void run(void)
{
    uv_work_t work;
    uv_loop_t *loop = uv_default_loop();
    long before = count_threads();
    uv_queue_work(loop, &work, do_nothing, NULL);
    uv_run(loop, UV_RUN_DEFAULT);
    printf("size %ld\n", count_threads() - before);
}
