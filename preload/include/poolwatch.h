/* poolwatch.h: tell poolwatch about your own pool, and get findings that are proven.
 *
 * There is nothing to link. Without libpoolwatch.so in the process, each call is one test of a null
 * pointer. Pools and tasks are named by any address that is theirs while they live. */
#ifndef POOLWATCH_H
#define POOLWATCH_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* What the calls below tell the library. These numbers never change. */
enum poolwatch_event {
    POOLWATCH_POOL_CREATED = 1,
    POOLWATCH_POOL_DESTROYED = 2,
    POOLWATCH_TASK_QUEUED = 3,
    POOLWATCH_TASK_WITHDRAWN = 4,
    POOLWATCH_TASK_STARTED = 5,
    POOLWATCH_TASK_FINISHED = 6,
    POOLWATCH_AWAIT_ALL = 7,
    POOLWATCH_AWAIT_ANY = 8,
    POOLWATCH_AWAIT_END = 9
};

#define POOLWATCH_CALL static __inline__ __attribute__((always_inline, artificial, unused))

/* Or GCC would warn of an object that is named before it is initialised. */
#if __GNUC__ >= 11
#define POOLWATCH_NAMES(argument) __attribute__((access(none, argument)))
#else
#define POOLWATCH_NAMES(argument)
#endif

POOLWATCH_NAMES(2)
POOLWATCH_CALL long poolwatch_note(int event, const void *pool, const void *object, long number)
{
    long (*library)(int, __UINTPTR_TYPE__, const void *, long) = NULL;
#if defined __x86_64__ && defined __linux__
    /* Where code is not position-independent, the linker would settle a weak symbol as null. */
    __asm__(".weak poolwatch_note_v1\n\t"
            "{movq poolwatch_note_v1@GOTPCREL(%%rip), %0|"
            "mov %0, QWORD PTR poolwatch_note_v1@GOTPCREL[rip]}"
            : "=r"(library));
#elif defined __aarch64__ && defined __linux__
    __asm__(".weak poolwatch_note_v1\n\t"
            "adrp %0, :got:poolwatch_note_v1\n\t"
            "ldr %0, [%0, :got_lo12:poolwatch_note_v1]"
            : "=r"(library));
#endif
    return library ? library(event, (__UINTPTR_TYPE__)pool, object, number) : number;
}

/* `max_workers` is 0 if you cannot say, and then no deadlock is proven; -1 if there is no limit.
 * Returns the size to give the pool: the same, unless `poolwatch check --squeeze` lowers it. */
POOLWATCH_NAMES(1)
POOLWATCH_CALL int poolwatch_pool_created(const void *pool, const char *name, int max_workers)
{
    return (int)poolwatch_note(POOLWATCH_POOL_CREATED, pool, name, max_workers);
}

POOLWATCH_CALL void poolwatch_pool_destroyed(const void *pool)
{
    poolwatch_note(POOLWATCH_POOL_DESTROYED, pool, NULL, 0);
}

/* Before a worker can take the task. */
POOLWATCH_CALL void poolwatch_task_queued(const void *pool, const void *task)
{
    poolwatch_note(POOLWATCH_TASK_QUEUED, pool, task, 0);
}

/* For a queued task that will never start. */
POOLWATCH_CALL void poolwatch_task_withdrawn(const void *pool, const void *task)
{
    poolwatch_note(POOLWATCH_TASK_WITHDRAWN, pool, task, 0);
}

/* On the thread that runs the task. It may run others before it finishes. */
POOLWATCH_CALL void poolwatch_task_started(const void *pool, const void *task)
{
    poolwatch_note(POOLWATCH_TASK_STARTED, pool, task, 0);
}

/* On the same thread, before the task is freed or its waiters are woken. */
POOLWATCH_CALL void poolwatch_task_finished(const void *task)
{
    poolwatch_note(POOLWATCH_TASK_FINISHED, NULL, task, 0);
}

/* Before this thread blocks for all, or any one, of the tasks. The array must outlast the wait. */
POOLWATCH_CALL void poolwatch_await_all(const void *const *tasks, size_t count)
{
    poolwatch_note(POOLWATCH_AWAIT_ALL, NULL, tasks, (long)count);
}

POOLWATCH_CALL void poolwatch_await_any(const void *const *tasks, size_t count)
{
    poolwatch_note(POOLWATCH_AWAIT_ANY, NULL, tasks, (long)count);
}

POOLWATCH_CALL void poolwatch_await(const void *task)
{
    poolwatch_await_all(&task, 1);
}

/* After any of those waits. `done` is 0 if it gave up. */
POOLWATCH_CALL void poolwatch_await_end(int done)
{
    poolwatch_note(POOLWATCH_AWAIT_END, NULL, NULL, done);
}

#ifdef __cplusplus
}
#endif

#endif
