/* Hand-rolled condvar pool with a bounded queue, three workers.
 * full: every worker blocks while submitting pages to the full queue that only they can drain.
 * overflow: a worker that finds the queue full prints the page itself. */
#include "ringpool.h"
#include <semaphore.h>

enum { WORKERS = 3, PAGES = 350 };

static struct ringpool pool;
static pthread_barrier_t all_started;
static sem_t spooled;

static void print_page(long page)
{
    io_ms(10);
}

static NOINLINE void spool_document_pages(void)
{
    for (long page = 0; page < PAGES; page++)
        if (!ring_submit(&pool, print_page, page, mode_is("full")))
            print_page(page);
}

static void open_document(long document)
{
    pthread_barrier_wait(&all_started);
    spool_document_pages();
    sem_post(&spooled);
}

int main(int argc, char **argv)
{
    select_mode(argc, argv, "full|overflow");
    pthread_barrier_init(&all_started, NULL, WORKERS);
    sem_init(&spooled, 0, 0);
    ring_start(&pool, WORKERS);
    for (long i = 0; i < WORKERS; i++)
        ring_submit(&pool, open_document, i, true);
    for (int i = 0; i < WORKERS; i++)
        sem_wait(&spooled);
    ring_stop(&pool);
    return 0;
}
