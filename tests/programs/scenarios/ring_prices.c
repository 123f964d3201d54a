/* Hand-rolled condvar pool, five workers. reload: all wait for a mutex the main thread holds, with
 * jobs queued. timer: all wait for a timer thread, with nothing queued. drain: the main thread
 * joins workers that finish their last slow jobs one by one. */
#include "ringpool.h"

enum { WORKERS = 5, BACKLOG = 6 };

static struct ringpool pool;
static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t opened = PTHREAD_COND_INITIALIZER;
static bool market_open;
static long total;

static NOINLINE void lookup_price_table(long item)
{
    pthread_mutex_lock(&table_lock);
    total += item;
    pthread_mutex_unlock(&table_lock);
}

static NOINLINE void await_market_open(long item)
{
    pthread_mutex_lock(&table_lock);
    while (!market_open)
        pthread_cond_wait(&opened, &table_lock);
    total += item;
    pthread_mutex_unlock(&table_lock);
}

static void flush_quotes(long item)
{
    io_ms((item + 1) * HOLD_MS / WORKERS);
}

static void *ring_opening_bell(void *unused)
{
    io_ms(HOLD_MS);
    pthread_mutex_lock(&table_lock);
    market_open = true;
    pthread_cond_broadcast(&opened);
    pthread_mutex_unlock(&table_lock);
    return NULL;
}

static void submit_items(ring_job job, long count)
{
    for (long item = 0; item < count; item++)
        ring_submit(&pool, job, item, true);
}

int main(int argc, char **argv)
{
    select_mode(argc, argv, "reload|timer|drain");
    ring_start(&pool, WORKERS);
    if (mode_is("reload")) {
        pthread_mutex_lock(&table_lock);
        submit_items(lookup_price_table, WORKERS + BACKLOG);
        sleep_ms(STALL_MS);
        pthread_mutex_unlock(&table_lock);
    } else if (mode_is("timer")) {
        pthread_t timer;
        CHECK(pthread_create(&timer, NULL, ring_opening_bell, NULL) == 0);
        submit_items(await_market_open, WORKERS);
        pthread_join(timer, NULL);
    } else {
        submit_items(flush_quotes, WORKERS);
    }
    ring_stop(&pool);
    return 0;
}
