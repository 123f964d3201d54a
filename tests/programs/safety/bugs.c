/* For builds with a sanitizer, which must find these bugs, and no others. */
#include "host.h"

enum { ROUNDS = 400 };

static void *use_threads_often(void *unused)
{
    for (int i = 0; i < ROUNDS; i++)
        use_threads();
    return unused;
}

/* Enough for threads that never synchronise to inherit each other's slots. */
CASE(many_threads)
{
    pthread_t other = start_thread(use_threads_often, NULL);
    use_threads_often(NULL);
    pthread_join(other, NULL);
}

static void *forget(void *memory)
{
    (void)memory;
    return NULL;
}

CASE(leak)
{
    for (int i = 0; i < ROUNDS; i++)
        pthread_join(start_thread(forget, malloc(1)), NULL);
}

static void *count(void *counter)
{
    for (int i = 0; i < ROUNDS; i++) {
        ++*(int *)counter;
        usleep(1);
    }
    return NULL;
}

CASE(race)
{
    int counter = 0;
    pthread_t other = start_thread(count, &counter);
    count(&counter);
    pthread_join(other, NULL);
}
