/* A new thread starts in our code, which gives it its slot and then jumps to the host's. */
#include "hooks/process.h"
#include "hooks/real.h"
#include "record/nested_waits.h"

/* What each new thread is to run. Not in the record, where it would be open to the watcher and
 * hidden from leak checkers. */
static struct pending_thread {
    void *(*routine)(void *); /* NULL while it is free */
    void *argument;
    size_t stack_size;
    uintptr_t pool; /* that is creating it, if an adapter knows */
} pending_threads[RECORD_SLOTS];

static size_t stack_size_of(const pthread_attr_t *attributes)
{
    pthread_attr_t defaults;
    if (!attributes)
        pthread_attr_init(&defaults); /* which holds nothing to destroy */
    size_t size = 0;
    pthread_attr_getstacksize(attributes ?: &defaults, &size);
    return size;
}

static struct pending_thread *prepare(void *(*routine)(void *), void *argument,
                                      const pthread_attr_t *attributes, uintptr_t frame)
{
    int index =
        begin_watching() ? slot_reserve((uintptr_t)routine, (uintptr_t)argument, frame) : -1;
    if (index < 0)
        return NULL;
    /* A damaged record could give out one slot twice. */
    struct pending_thread *pending = &pending_threads[index];
    if (!CLAIM(pending->routine, NULL, routine)) {
        slot_cancel(record_slot(index));
        return NULL;
    }
    follow_thread_creation((uintptr_t)routine, frame);
    pending->argument = argument;
    pending->pool = following.submits_to;
    pending->stack_size = stack_size_of(attributes);
    return pending;
}

static struct slot *give_up(struct pending_thread *pending)
{
    pending->argument = NULL;
    STORE(pending->routine, NULL);
    return record_slot(pending - pending_threads);
}

struct thread_start {
    void *(*routine)(void *);
    void *argument;
};

static __attribute__((noinline)) struct thread_start enter_thread(struct pending_thread *pending,
                                                                  uintptr_t base, uintptr_t frame)
{
    struct thread_start call = {pending->routine, pending->argument};
    /* Half, because the thread's own storage takes an unknown part of its stack. */
    struct stack_span stack = {base, pending->stack_size / 2};
    uintptr_t pool = pending->pool;
    slot_enter(give_up(pending), stack);
    follow_thread_start(frame, pool);
    return call;
}

static void *run_thread(void *pending)
{
    __builtin_unwind_init();
    struct thread_start call = enter_thread(pending, CALL_SP(), FRAME());
    return call.routine(call.argument);
}

static int run_c11_thread(void *pending)
{
    __builtin_unwind_init();
    struct thread_start call = enter_thread(pending, CALL_SP(), FRAME());
    return ((thrd_start_t)(void *)call.routine)(call.argument);
}

EXPORT int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                          void *(*routine)(void *), void *argument)
{
    struct pending_thread *pending = prepare(routine, argument, attributes, FRAME());
    if (!pending)
        return REAL(pthread_create)(thread, attributes, routine, argument);
    int failure = real_pthread_create(thread, attributes, run_thread, pending);
    if (failure)
        slot_cancel(give_up(pending));
    return failure;
}

EXPORT int thrd_create(thrd_t *thread, thrd_start_t routine, void *argument)
{
    struct pending_thread *pending = prepare((void *)routine, argument, NULL, FRAME());
    if (!pending)
        return REAL(thrd_create)(thread, routine, argument);
    int result = real_thrd_create(thread, run_c11_thread, pending);
    /* Not "unless it succeeded": libraries that bring their own C11 threads give success a 1. */
    if (result == thrd_error || result == thrd_nomem)
        slot_cancel(give_up(pending));
    return result;
}
