/* Two threads take two locks in opposite orders, while the main thread carries on. */
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static pthread_mutex_t accounts[] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
static pthread_barrier_t both_hold_one;

static void *transfer(void *from)
{
    pthread_mutex_lock(from);
    pthread_barrier_wait(&both_hold_one);
    pthread_mutex_lock(from == accounts ? &accounts[1] : &accounts[0]); /* wants the other */
    return NULL;
}

int main(void)
{
    pthread_barrier_init(&both_hold_one, NULL, 2);
    for (int i = 0; i < 2; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, transfer, &accounts[i]);
    }
    for (;;)
        usleep(100000);
}
