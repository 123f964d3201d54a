/* poll, select and epoll, on the copies of the host's descriptors. */
#include "capture/dryrun/stub/stub.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/select.h>

enum { NS_PER_MS = 1000000, MOST_SETS = 8 };

static struct epoll_set {
    int fd;
    size_t count;
    struct guest_watch watches[MOST_WATCHES];
    uint32_t reported[MOST_WATCHES]; /* descriptor_changes() + 1 when each last fired; or 0 */
} sets[MOST_SETS];

static size_t sets_fetched;

void polling_reset(void)
{
    FOR_EACH(set, sets, MIN(sets_fetched, MOST_SETS))
        fill_bytes(set->reported, 0, sizeof set->reported);
}

static int64_t ms_to_ns(uint64_t timeout)
{
    return (int)timeout < 0 ? NO_TIMEOUT : (int64_t)(int)timeout * NS_PER_MS;
}

/* It returns only if the wait has expired, which in the host a peer might have forestalled. */
static void wait_in_poll(bool has_descriptors, int first, int64_t timeout_ns)
{
    run_wait(has_descriptors ? GUEST_POLL : GUEST_SLEEP, has_descriptors ? first : 0, timeout_ns);
    if (has_descriptors && timeout_ns > 0)
        run_doubt();
}

static long poll_for(struct pollfd *fds, size_t count, int64_t timeout_ns)
{
    long ready = 0;
    FOR_EACH(entry, fds, MIN(count, MOST_WATCHES)) {
        entry->revents =
            (short)(entry->fd < 0 ? 0 : descriptor_readiness(entry->fd, entry->events));
        ready += entry->revents != 0;
    }
    if (!ready)
        wait_in_poll(count, count ? fds->fd : 0, timeout_ns);
    return ready;
}

long model_poll(const uint64_t *arguments)
{
    return poll_for((void *)arguments[0], (uint32_t)arguments[1], ms_to_ns(arguments[2]));
}

long model_ppoll(const uint64_t *arguments)
{
    return poll_for((void *)arguments[0], (uint32_t)arguments[1], clock_interval_ns(arguments[2]));
}

static long select_for(const uint64_t *arguments, int64_t timeout_ns)
{
    static const unsigned events[] = {POLLIN, POLLOUT, 0};
    int limit = MIN((int)arguments[0], FD_SETSIZE), first = -1;
    fd_set ready[COUNT_OF(events)] = {0};
    long count = 0;
    for (size_t i = 0; i < COUNT_OF(events); i++) {
        const fd_set *asked = (const void *)arguments[1 + i];
        for (int fd = 0; asked && fd < limit; fd++) {
            if (!FD_ISSET(fd, asked))
                continue;
            first = first < 0 ? fd : first;
            if (descriptor_readiness(fd, events[i])) {
                FD_SET(fd, &ready[i]);
                count++;
            }
        }
    }
    if (!count)
        wait_in_poll(first >= 0, first, timeout_ns);
    for (size_t i = 0; i < COUNT_OF(events); i++)
        if (arguments[1 + i] && limit > 0)
            copy_bytes((void *)arguments[1 + i], &ready[i], howmany(limit, NBBY));
    return count;
}

long model_select(const uint64_t *arguments)
{
    const struct timeval *timeout = (const void *)arguments[4];
    if (!timeout)
        return select_for(arguments, NO_TIMEOUT);
    struct timespec interval = {timeout->tv_sec, timeout->tv_usec * 1000};
    return select_for(arguments, clock_interval_ns((uint64_t)&interval));
}

long model_pselect(const uint64_t *arguments)
{
    return select_for(arguments, clock_interval_ns(arguments[4]));
}

static struct epoll_set *set_of(int fd)
{
    FOR_EACH(set, sets, MIN(sets_fetched, MOST_SETS))
        if (set->fd == fd)
            return set;
    struct epoll_set *set = &sets[sets_fetched++ % MOST_SETS];
    set->fd = fd;
    set->count = ask_analyzer(REPORT_NEEDS_WATCHES, fd, set->watches, sizeof set->watches) /
                 sizeof *set->watches;
    fill_bytes(set->reported, 0, sizeof set->reported);
    return set;
}

/* Only input counts: a socket can nearly always be written to, and the loop has long known it. */
static long epoll_for(const uint64_t *arguments, int64_t timeout_ns)
{
    struct epoll_set *set = set_of((int)arguments[0]);
    struct epoll_event *events = (void *)arguments[1];
    long count = 0;
    for (size_t i = 0; i < set->count && count < (int)arguments[2]; i++) {
        const struct guest_watch *watch = &set->watches[i];
        uint32_t change = descriptor_changes(watch->fd) + 1;
        bool is_spent = watch->events & EPOLLONESHOT
                            ? set->reported[i]
                            : watch->events & EPOLLET && set->reported[i] == change;
        if (is_spent || !descriptor_readiness(watch->fd, watch->events & EPOLLIN))
            continue;
        set->reported[i] = change;
        events[count++] = (struct epoll_event){EPOLLIN, {.u64 = watch->data}};
    }
    if (!count)
        wait_in_poll(true, set->fd, timeout_ns);
    return count;
}

long model_epoll_wait(const uint64_t *arguments)
{
    return epoll_for(arguments, ms_to_ns(arguments[3]));
}

long model_epoll_pwait2(const uint64_t *arguments)
{
    return epoll_for(arguments, clock_interval_ns(arguments[3]));
}
