/* Passes with two workers, though its task waits for another on the same pool. */
#include <poolwatch.h>
#include <refpool.h>

enum { WORKERS = 2, SLOW_MS = 100 };

static struct future *inner(void *unused)
{
    (void)unused;
    return refpool_delay(SLOW_MS);
}

static struct future *outer(void *pool)
{
    struct future *child = refpool_submit(pool, inner, NULL);
    refpool_wait(child);
    refpool_release(child);
    return NULL;
}

int main(void)
{
    struct refpool *pool = refpool_create("nested", WORKERS, WORKERS);
    struct future *parent = refpool_submit(pool, outer, pool);
    refpool_wait(parent);
    refpool_release(parent);
    refpool_destroy(pool);
}
