/* sync_over_async [--fixed] [--max=WORKERS]
 *
 * run(n) moves to the pool, calls run(n - 1) and waits for it. Each level holds a worker, so four
 * workers hang at run(7). With --max=16 the pool slowly grows out of it. */
#include "sample.h"

#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

enum { WORKERS = 4, DEPTH = 10 };

static struct refpool *pool;
static bool fixed;

static struct future *run(intptr_t n);

static void log_step(const char *what, intptr_t n)
{
    printf("run(%ld) %s on thread %d, %d workers available\n", n, what, gettid(),
           refpool_available(pool));
    fflush(stdout);
}

static struct future *leave(void *n)
{
    log_step("ends", (intptr_t)n);
    return NULL;
}

static struct future *enter(void *n)
{
    log_step("starts", (intptr_t)n);
    if (n == 0)
        return leave(n);

    struct future *inner = run((intptr_t)n - 1), *rest = NULL;
    if (fixed) {
        rest = refpool_then(inner, pool, leave, n);
    } else {
        refpool_wait(inner); /* holds the worker */
        leave(n);
    }
    refpool_release(inner);
    return rest;
}

static struct future *run(intptr_t n)
{
    struct future *yielded = refpool_yield(pool);
    struct future *done = refpool_then(yielded, pool, enter, (void *)n); /* what it waits for */
    refpool_release(yielded);
    return done;
}

int main(int argc, char **argv)
{
    (void)argc;
    fixed = flag(argv, "--fixed");
    const char *max = flag(argv, "--max=");
    pool = refpool_create("app", WORKERS, max ? (int)strtol(max, NULL, 10) : WORKERS);
    finish(run(DEPTH));
    refpool_destroy(pool);
}
