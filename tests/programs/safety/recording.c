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
    int counter = eventfd(0, EFD_NONBLOCK), futexes[2] = {0};
    uint64_t moved_before = own->moved;
    eventfd_write(counter, 1);
    eventfd_read(counter, &value);
    eventfd_read(counter, &value);
    printf("moved %ld\n", own->moved - moved_before);
    printf("fruitless %u\n", own->sites[own->wait.site].fruitless);

    uint32_t wakes_before = own->wakes;
    syscall(SYS_futex, &futexes[0], FUTEX_WAKE_OP_PRIVATE, 1, 1, &futexes[1], 0);
    printf("wakes %u\n", own->wakes - wakes_before);
}

CASE(recording)
{
    sem_init(&handled, 0, 0);
    sem_init(&released, 0, 0);
    pthread_t waiter = start_thread(await_release, NULL);
    const volatile struct record *record = find_record(&(size_t){0});
    print_outcomes(&record->slots[0]);

    while (record->slots[1].wait.event != EVENT_SEM_WAIT || !record->slots[1].wait.frame)
        sched_yield();
    signal(SIGUSR1, write_in_handler);
    pthread_kill(waiter, SIGUSR1);
    sem_wait(&handled);
    printf("still waiting %d\n", record->slots[1].wait.event == EVENT_SEM_WAIT);
    sem_post(&released);
    pthread_join(waiter, NULL);
}
