#include "host.h"

#include "base/macros.h"

#include <linux/futex.h>
#include <poll.h>
#include <semaphore.h>
#include <string.h>
#include <sys/syscall.h>

static struct slot {
    int is_full;
    sem_t filled;
    int pipe[2];
} slots[WORKERS];

static pthread_mutex_t plain = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t checked = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static pthread_mutex_t *lock = &plain;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static int waiting;

static void on_semaphore(struct slot *slot)
{
    sem_wait(&slot->filled);
}

static void on_condvar(struct slot *slot)
{
    pthread_mutex_lock(lock);
    waiting++;
    while (!slot->is_full)
        pthread_cond_wait(&changed, lock);
    pthread_mutex_unlock(lock);
}

/* glibc keeps a condvar's waiters in two groups. One signal for two waiters leaves one of them in
 * the old group, which no later call would join. */
static void *signal_once(void *unused)
{
    for (bool is_sent = false; !is_sent; usleep(1000)) {
        pthread_mutex_lock(lock);
        is_sent = waiting == WORKERS && pthread_cond_signal(&changed) == 0;
        pthread_mutex_unlock(lock);
    }
    return unused;
}

static void on_futex(struct slot *slot)
{
    while (!__atomic_load_n(&slot->is_full, __ATOMIC_ACQUIRE))
        syscall(SYS_futex, &slot->is_full, FUTEX_WAIT_PRIVATE, 0, NULL);
}

static void on_pipe(struct slot *slot)
{
    char byte;
    assert(read(slot->pipe[0], &byte, 1) == 1);
}

static void on_poll(struct slot *slot)
{
    poll(&(struct pollfd){.fd = slot->pipe[0], .events = POLLIN}, 1, -1);
}

static void by_sleeping(struct slot *slot)
{
    while (!__atomic_load_n(&slot->is_full, __ATOMIC_ACQUIRE))
        usleep(20000);
}

static void (*chosen)(struct slot *);

void choose_wait(const char *name)
{
    static const struct {
        const char *name;
        void (*wait)(struct slot *);
    } waits[] = {{"semaphore", on_semaphore}, {"condvar", on_condvar}, {"checked", on_condvar},
                 {"signalled", on_condvar},   {"futex", on_futex},     {"pipe", on_pipe},
                 {"poll", on_poll},           {"sleep", by_sleeping}};
    FOR_EACH(wait, waits, COUNT_OF(waits))
        if (strcmp(wait->name, name) == 0)
            chosen = wait->wait;
    if (strcmp(name, "checked") == 0)
        lock = &checked;
    if (strcmp(name, "signalled") == 0)
        pthread_create(&(pthread_t){0}, NULL, signal_once, NULL);
    FOR_EACH(slot, slots, WORKERS)
        assert(sem_init(&slot->filled, 0, 0) == 0 && pipe(slot->pipe) == 0);
}

void await_slot(long slot)
{
    chosen(&slots[slot]);
}

void fill_slot(long slot)
{
    pthread_mutex_lock(lock);
    __atomic_store_n(&slots[slot].is_full, 1, __ATOMIC_RELEASE);
    pthread_mutex_unlock(lock);
    pthread_cond_broadcast(&changed);
    sem_post(&slots[slot].filled);
    syscall(SYS_futex, &slots[slot].is_full, FUTEX_WAKE_PRIVATE, 1);
    assert(write(slots[slot].pipe[1], "", 1) == 1);
}
