/* A pool of three that idles on a futex which counts its wakes, as an event count does. Its tasks
 * sleep, nothing is queued, and the count stands at the argument. */
#include "../native/fixture.h"

#include <linux/futex.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/syscall.h>

enum { WORKERS = 3 };

static atomic_uint wakes;
static atomic_int queued = WORKERS;

static OWN_FRAME void fetch_slowly(void)
{
    sleep(SLOW_S);
}

static void (*volatile task)(void) = fetch_slowly;

static void *work(void *unused)
{
    for (;;) {
        unsigned seen = wakes;
        int left = queued;
        if (!left)
            syscall(SYS_futex, &wakes, FUTEX_WAIT_PRIVATE, seen, NULL);
        else if (atomic_compare_exchange_strong(&queued, &left, left - 1))
            task();
    }
    return unused;
}

int main(int argc, char **argv)
{
    select_mode(argc, argv);
    wakes = (unsigned)strtoul(mode, NULL, 10);
    for (int i = 0; i < WORKERS; i++)
        pthread_create(&(pthread_t){0}, NULL, work, NULL);
    serve_forever();
}
