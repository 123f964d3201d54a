#include "workload.h"

#include <errno.h>
#include <error.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

void require(bool holds, const char *what)
{
    if (!holds)
        error(EXIT_FAILURE, errno, "failed: %s", what);
}

long number(const char *text)
{
    return strtol(text, NULL, 10);
}

static double nanoseconds(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

void measure(void (*operate)(long count), long count)
{
    double cpu = nanoseconds(CLOCK_PROCESS_CPUTIME_ID), wall = nanoseconds(CLOCK_MONOTONIC);
    operate(count);
    cpu = nanoseconds(CLOCK_PROCESS_CPUTIME_ID) - cpu;
    wall = nanoseconds(CLOCK_MONOTONIC) - wall;
    printf("%f %f\n", cpu / (double)count, wall / (double)count);
}

void spin(long duration_ns)
{
    if (!duration_ns)
        return;
    double end = nanoseconds(CLOCK_MONOTONIC) + (double)duration_ns;
    while (nanoseconds(CLOCK_MONOTONIC) < end) {
    }
}

void announce(const char *state)
{
    puts(state);
    fflush(stdout);
}

bool await_driver(void)
{
    return getchar() != EOF;
}
