#include "future.h"

#include <errno.h>
#include <error.h>
#include <stdio.h>
#include <stdlib.h>

enum { THREAD_NAME_SIZE = 16, MS_PER_S = 1000, NS_PER_MS = 1000000, NS_PER_S = 1000000000 };

void *allocate(size_t size)
{
    void *memory = calloc(1, size);
    if (!memory)
        error(EXIT_FAILURE, errno, "refpool");
    return memory;
}

pthread_t start_thread(void *(*run)(void *argument), void *argument)
{
    pthread_t thread;
    int failure = pthread_create(&thread, NULL, run, argument);
    if (failure)
        error(EXIT_FAILURE, failure, "refpool: cannot start a thread");
    return thread;
}

void name_thread(const char *name, const char *suffix)
{
    char cut[THREAD_NAME_SIZE];
    if (snprintf(cut, sizeof cut, "%s%s", name, suffix) > 0)
        pthread_setname_np(pthread_self(), cut);
}

struct timespec time_after(long milliseconds)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    if (milliseconds > 0) {
        time.tv_nsec += milliseconds % MS_PER_S * NS_PER_MS;
        time.tv_sec += milliseconds / MS_PER_S + time.tv_nsec / NS_PER_S;
        time.tv_nsec %= NS_PER_S;
    }
    return time;
}

bool wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, const struct timespec *deadline)
{
    if (deadline)
        return pthread_cond_clockwait(condition, lock, CLOCK_MONOTONIC, deadline) != ETIMEDOUT;
    pthread_cond_wait(condition, lock);
    return true;
}
