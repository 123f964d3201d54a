/* slow_service [--fixed] [--requests=N]
 *
 * A hundred requests arrive each second. Each holds its worker for a tenth of a second, so four
 * workers serve forty. Nothing ever stops, and every request waits longer than the one before. */
#include "sample.h"

#include <stdio.h>
#include <unistd.h>

enum { WORKERS = 4, REQUESTS = 500, ARRIVAL_MS = 10, LOOK_UP_MS = 90, AUDIT_MS = 10 };

static void look_up_price(void)
{
    usleep(LOOK_UP_MS * 1000); /* holds the worker longest */
}

static void write_audit_log(void)
{
    usleep(AUDIT_MS * 1000); /* holds the worker too */
}

static struct future *handle_request(void *unused)
{
    look_up_price();
    write_audit_log();
    return unused;
}

/* Takes as long, but leaves the worker free meanwhile. */
static struct future *handle_request_fixed(void *unused)
{
    (void)unused;
    return refpool_delay(LOOK_UP_MS + AUDIT_MS);
}

int main(int argc, char **argv)
{
    (void)argc;
    refpool_task *handler = flag(argv, "--fixed") ? handle_request_fixed : handle_request;
    const char *number = flag(argv, "--requests=");
    size_t count = number ? strtoul(number, NULL, 10) : REQUESTS;
    struct future **requests = calloc(count, sizeof(struct future *));
    if (!requests)
        return EXIT_FAILURE;

    struct refpool *pool = refpool_create("shop", WORKERS, WORKERS);
    for (size_t i = 0; i < count; i++) {
        requests[i] = refpool_submit(pool, handler, NULL);
        usleep(ARRIVAL_MS * 1000);
    }
    finish_all(requests, count);
    printf("%zu requests served\n", count);
    refpool_destroy(pool);
    free(requests);
}
