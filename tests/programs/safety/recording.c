/* A host that reads its own record. */
#include "host.h"

#include "record/layout.h"

#include <linux/futex.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>

static sem_t handled, released;

static void write_in_handler(int number)
{
    (void)number;
    if (write(STDOUT_FILENO, "", 0) == 0)
        sem_post(&handled);
}

static void *await_release(void *unused)
{
    sem_wait(&released);
    return unused;
}

static void print_outcomes(const volatile struct slot *own)
{
    eventfd_t value;
    int counter = eventfd(0, EFD_NONBLOCK), futex = 0;
    struct call_counts before = own->calls;
    eventfd_write(counter, 1);
    eventfd_read(counter, &value);
    eventfd_read(counter, &value);
    syscall(SYS_futex, &futex, FUTEX_WAKE_PRIVATE, 1);
    struct call_counts after = own->calls;
    printf("waits %u, reads %u, writes %u, wakes %u\n", after.waits - before.waits,
           after.reads - before.reads, after.writes - before.writes, after.wakes - before.wakes);
}

CASE(recording)
{
    sem_init(&handled, 0, 0);
    sem_init(&released, 0, 0);
    pthread_t waiter = start_thread(await_release, NULL);
    const struct record *record = find_record(&(size_t){0});
    const volatile struct slot *slots = (void *)record->header.parts[PART_FIRST_SLOTS];
    print_outcomes(&slots[0]);

    while (!slots[1].wait.waiting)
        sched_yield();
    signal(SIGUSR1, write_in_handler);
    pthread_kill(waiter, SIGUSR1);
    sem_wait(&handled);
    printf("still waiting %d\n", slots[1].wait.waiting && slots[1].wait.event == EVENT_SEM_WAIT);
    sem_post(&released);
    pthread_join(waiter, NULL);
}
