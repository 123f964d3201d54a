/* primitives COUNT threads|ping-pong|lock|signal: repeats one operation. */
#include "base/macros.h"
#include "plain_pool.h"
#include "workload.h"

#include <pthread.h>
#include <string.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t turned = PTHREAD_COND_INITIALIZER;
static long turn, turns;

static void *nothing(void *unused)
{
    return unused;
}

static void create_and_join(long count)
{
    for (pthread_t thread; count > 0; count--) {
        REQUIRE(pthread_create(&thread, NULL, nothing, NULL) == 0);
        pthread_join(thread, NULL);
    }
}

static void *play(void *first_turn)
{
    for (long mine = (long)first_turn; mine < turns; mine += 2) {
        pthread_mutex_lock(&lock);
        while (turn != mine)
            pthread_cond_wait(&turned, &lock);
        turn++;
        pthread_mutex_unlock(&lock);
        pthread_cond_signal(&turned);
    }
    return NULL;
}

static void ping_pong(long count)
{
    pthread_t partner;
    turns = 2 * count;
    REQUIRE(pthread_create(&partner, NULL, play, (void *)1) == 0);
    play(NULL);
    pthread_join(partner, NULL);
}

static void lock_and_unlock(long count)
{
    for (; count > 0; count--) {
        pthread_mutex_lock(&lock);
        pthread_mutex_unlock(&lock);
    }
}

static void signal_nobody(long count)
{
    for (; count > 0; count--)
        pthread_cond_signal(&turned);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*repeat)(long count);
    } operations[] = {{"threads", create_and_join},
                      {"ping-pong", ping_pong},
                      {"lock", lock_and_unlock},
                      {"signal", signal_nobody}};

    REQUIRE(argc == 3);
    /* glibc and poolwatch both take short cuts in a process that has one thread. */
    struct plain_pool *idle = plain_pool_start(1);
    FOR_EACH(operation, operations, COUNT_OF(operations))
        if (strcmp(operation->name, argv[2]) == 0)
            measure(operation->repeat, number(argv[1]));
    plain_pool_finish(idle);
}
