/* One thread completes every delay. */
#include "future.h"

#include <utlist.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static struct future *delays; /* soonest first */

static int compare_due(const struct future *a, const struct future *b)
{
    if (a->due.tv_sec != b->due.tv_sec)
        return a->due.tv_sec < b->due.tv_sec ? -1 : 1;
    return a->due.tv_nsec < b->due.tv_nsec ? -1 : 1;
}

static struct future *take_due_delay(void)
{
    pthread_mutex_lock(&lock);
    while (wait_until(&changed, &lock, delays ? &delays->due : NULL) || !delays) {
    }
    struct future *delay = delays;
    DL_DELETE(delays, delay);
    pthread_mutex_unlock(&lock);
    return delay;
}

static void *keep_time(void *unused)
{
    name_thread("refpool", "-timer");
    for (;;) {
        struct future *delay = take_due_delay();
        refpool_complete(delay);
        future_release(delay);
    }
    return unused;
}

static void start_timer(void)
{
    pthread_detach(start_thread(keep_time, NULL));
}

struct future *refpool_delay(long milliseconds)
{
    static pthread_once_t started = PTHREAD_ONCE_INIT;
    struct future *delay = future_retain(refpool_promise());
    delay->due = time_after(milliseconds);
    pthread_once(&started, start_timer);

    pthread_mutex_lock(&lock);
    if (delays && compare_due(delays->prev, delay) < 0)
        DL_APPEND(delays, delay); /* the usual case, with no search */
    else
        DL_INSERT_INORDER(delays, delay, compare_due);
    pthread_cond_signal(&changed);
    pthread_mutex_unlock(&lock);
    return delay;
}
