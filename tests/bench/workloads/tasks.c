/* tasks_POOL COUNT NANOSECONDS: runs COUNT tasks of that length, in batches. */
#include "tasks.h"

#include "workload.h"

#include <semaphore.h>
#include <stdatomic.h>

static long task_ns;
static atomic_long finished;
static sem_t batch_done;

void run_task(void)
{
    spin(task_ns);
    if (++finished % BATCH == 0)
        sem_post(&batch_done);
}

void await_batch(void)
{
    sem_wait(&batch_done);
}

static void run_tasks(long count)
{
    for (; count > 0; count -= BATCH)
        run_batch();
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 3);
    task_ns = number(argv[2]);
    sem_init(&batch_done, 0, 0);
    start_pool();
    run_batch();
    measure(run_tasks, (number(argv[1]) + BATCH - 1) / BATCH * BATCH);
}
