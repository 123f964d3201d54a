/* growing_pool [--fixed]
 *
 * A burst of requests each wait for a query that is queued behind the rest of the burst. The pool
 * adds a worker, which takes the next request and blocks too. It ends, at two requests a second. */
#include "sample.h"

#include <stdio.h>

enum { MAX_WORKERS = 64, REQUESTS = 16 };

static struct refpool *pool;
static bool fixed;

static struct future *run_query(void *unused)
{
    return unused;
}

static struct future *handle_request(void *unused)
{
    struct future *query = refpool_submit(pool, run_query, NULL);
    if (fixed)
        return query;
    refpool_wait(query); /* holds the worker */
    refpool_release(query);
    return unused;
}

static struct future *accept_burst(void *unused)
{
    (void)unused;
    struct future *requests[REQUESTS];
    for (int i = 0; i < REQUESTS; i++)
        requests[i] = refpool_submit(pool, handle_request, NULL);
    struct future *served = refpool_when_all(requests, REQUESTS);
    release_all(requests, REQUESTS);
    return served;
}

int main(int argc, char **argv)
{
    (void)argc;
    fixed = flag(argv, "--fixed");
    pool = refpool_create("web", 1, MAX_WORKERS);
    finish(refpool_submit(pool, accept_burst, NULL));
    printf("%d requests served\n", REQUESTS);
    refpool_destroy(pool);
}
