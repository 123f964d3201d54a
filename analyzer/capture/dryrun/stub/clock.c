/* The guest's clock. It starts at the analyzer's time, and moves only when it is read or a wait
 * expires, so a run does the same however loaded the machine is. */
#include "capture/dryrun/stub/stub.h"

#include <sys/time.h>
#include <time.h>

enum { NS_PER_US = 1000, NS_PER_MS = 1000000, NS_PER_S = 1000000000 };

static unsigned reads; /* since the latest task was taken */

void clock_restart_pace(void)
{
    reads = 0;
}

void clock_advance(int64_t nanoseconds)
{
    result->elapsed_ns += nanoseconds;
}

/* Code that spins until a deadline gets there ever faster. A loop must not get far, or tasks that
 * are not due yet would count as waiting. */
static int64_t next_step_ns(void)
{
    enum { TASK_DOUBLINGS = 20, LOOP_DOUBLINGS = 10, LOOP_READS_A_DOUBLING = 16, LOOP_MS = 100 };
    reads++;
    if (run_is_in_task())
        return (int64_t)NS_PER_US << MIN(reads, TASK_DOUBLINGS);
    if (result->elapsed_ns > (int64_t)LOOP_MS * NS_PER_MS)
        return NS_PER_US;
    return (int64_t)NS_PER_US << MIN(reads / LOOP_READS_A_DOUBLING, LOOP_DOUBLINGS);
}

static int64_t now_ns(int clock)
{
    bool is_real = clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE || clock == CLOCK_TAI;
    return (is_real ? request.realtime_ns : request.monotonic_ns) + result->elapsed_ns;
}

static int64_t read_ns(int clock)
{
    clock_advance(next_step_ns());
    return now_ns(clock);
}

int64_t clock_interval_ns(uint64_t address)
{
    const struct timespec *time = (const void *)address;
    if (!time || time->tv_sec >= NO_TIMEOUT / NS_PER_S - 1)
        return NO_TIMEOUT;
    return time->tv_sec * NS_PER_S + time->tv_nsec;
}

int64_t clock_until_ns(int clock, uint64_t address)
{
    int64_t deadline = clock_interval_ns(address);
    return deadline == NO_TIMEOUT ? NO_TIMEOUT : deadline - now_ns(clock);
}

long model_clock_gettime(const uint64_t *arguments)
{
    int64_t now = read_ns((int)arguments[0]);
    *(struct timespec *)arguments[1] = (struct timespec){now / NS_PER_S, now % NS_PER_S};
    return 0;
}

long model_gettimeofday(const uint64_t *arguments)
{
    int64_t now = read_ns(CLOCK_REALTIME);
    if (arguments[0])
        *(struct timeval *)arguments[0] =
            (struct timeval){now / NS_PER_S, now % NS_PER_S / NS_PER_US};
    return 0;
}

long model_time(const uint64_t *arguments)
{
    time_t now = read_ns(CLOCK_REALTIME) / NS_PER_S;
    if (arguments[0])
        *(time_t *)arguments[0] = now;
    return now;
}

long model_nanosleep(const uint64_t *arguments)
{
    run_wait(GUEST_SLEEP, 0, clock_interval_ns(arguments[0]));
    return 0;
}

long model_clock_nanosleep(const uint64_t *arguments)
{
    run_wait(GUEST_SLEEP, 0,
             arguments[1] & TIMER_ABSTIME ? clock_until_ns((int)arguments[0], arguments[2])
                                          : clock_interval_ns(arguments[2]));
    return 0;
}
