/* sleepers [--fixed]
 *
 * Each request backs off by sleeping on its worker, while the others queue up behind it. */
#include "sample.h"

#include <stdio.h>
#include <unistd.h>

enum { WORKERS = 4, REQUESTS = 8, BACK_OFF_S = 3 };

static bool fixed;

static struct future *back_off(void *unused)
{
    if (fixed)
        return refpool_delay(BACK_OFF_S * 1000L);
    sleep(BACK_OFF_S); /* holds the worker */
    return unused;
}

int main(int argc, char **argv)
{
    (void)argc;
    fixed = flag(argv, "--fixed");
    struct refpool *pool = refpool_create("retry", WORKERS, WORKERS);
    struct future *requests[REQUESTS];
    for (int i = 0; i < REQUESTS; i++)
        requests[i] = refpool_submit(pool, back_off, NULL);
    finish_all(requests, REQUESTS);
    printf("%d requests done\n", REQUESTS);
    refpool_destroy(pool);
}
