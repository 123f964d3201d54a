/* A pool of three that runs each task on a fiber. The tasks sleep, and the argument says how many
 * more are queued. */
#include "../native/fixture.h"

#include <pthread.h>
#include <semaphore.h>
#include <ucontext.h>

enum { WORKERS = 3, FIBER_BYTES = 256 << 10 };

static sem_t queued;

static OWN_FRAME void fetch_slowly(void)
{
    sleep(SLOW_S); /* holds the worker */
}

static void (*volatile task)(void) = fetch_slowly;

static OWN_FRAME void start_fiber(void)
{
    task();
}

static void *work(void *stack)
{
    while (sem_wait(&queued) == 0) {
        ucontext_t loop, fiber;
        getcontext(&fiber);
        fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = FIBER_BYTES};
        fiber.uc_link = &loop;
        makecontext(&fiber, start_fiber, 0);
        swapcontext(&loop, &fiber);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    static char stacks[WORKERS][FIBER_BYTES];
    select_mode(argc, argv);
    sem_init(&queued, 0, WORKERS + strtoul(mode, NULL, 10));
    for (int i = 0; i < WORKERS; i++)
        pthread_create(&(pthread_t){0}, NULL, work, stacks[i]);
    serve_forever();
}
