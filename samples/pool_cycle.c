/* pool_cycle [--fixed]
 *
 * Orders wait for the stock pool while deliveries on the stock pool wait for the order pool. The
 * HTTP pool, where the hang is noticed, is only their victim. */
#include "sample.h"

#include <pthread.h>
#include <stdio.h>

enum { WORKERS = 2 };

static struct refpool *http, *orders, *stock;
static pthread_barrier_t peak_load; /* makes orders and deliveries overlap on every run */
static bool fixed;

static struct future *update_books(void *unused)
{
    return unused;
}

static struct future *place_order(void *unused)
{
    pthread_barrier_wait(&peak_load);
    struct future *reserved = refpool_submit(stock, update_books, NULL);
    if (fixed)
        return reserved;
    refpool_wait(reserved); /* holds an order worker */
    refpool_release(reserved);
    return unused;
}

static struct future *take_delivery(void *unused)
{
    pthread_barrier_wait(&peak_load);
    struct future *filled = refpool_submit(orders, update_books, NULL);
    if (fixed)
        return filled;
    refpool_wait(filled); /* holds a stock worker */
    refpool_release(filled);
    return unused;
}

static struct future *handle_post(void *unused)
{
    struct future *placed = refpool_submit(orders, place_order, NULL);
    refpool_wait(placed); /* harmless by itself */
    refpool_release(placed);
    return unused;
}

int main(int argc, char **argv)
{
    (void)argc;
    fixed = flag(argv, "--fixed");
    pthread_barrier_init(&peak_load, NULL, 2 * WORKERS);
    http = refpool_create("http", WORKERS, WORKERS);
    orders = refpool_create("orders", WORKERS, WORKERS);
    stock = refpool_create("stock", WORKERS, WORKERS);
    struct future *posts[WORKERS], *deliveries[WORKERS];
    for (int i = 0; i < WORKERS; i++) {
        posts[i] = refpool_submit(http, handle_post, NULL);
        deliveries[i] = refpool_submit(stock, take_delivery, NULL);
    }
    finish_all(posts, WORKERS);
    finish_all(deliveries, WORKERS);
    puts("books balanced");
    refpool_destroy(http);
    refpool_destroy(orders);
    refpool_destroy(stock);
}
