/* A new thread starts in our code, which gives it its slot and then jumps to the host's. */
#include "hooks/process.h"
#include "hooks/real.h"
#include "record/nested_waits.h"

/* What each new thread is to run. Not in the record, where it would be open to the watcher and
 * hidden from leak checkers. */
static struct launch {
    void *(*routine)(void *); /* NULL while it is free */
    void *argument;
    size_t stack_size;
} launches[RECORD_SLOTS];

static size_t stack_size_of(const pthread_attr_t *attributes)
{
    pthread_attr_t defaults;
    if (!attributes)
        pthread_attr_init(&defaults); /* which holds nothing to destroy */
    size_t size = 0;
    pthread_attr_getstacksize(attributes ?: &defaults, &size);
    return size;
}

static struct launch *prepare(void *(*routine)(void *), void *argument,
                              const pthread_attr_t *attributes, uintptr_t frame)
{
    int index =
        begin_watching() ? slot_reserve((uintptr_t)routine, (uintptr_t)argument, frame) : -1;
    if (index < 0)
        return NULL;
    /* A damaged record could give out one slot twice. */
    struct launch *launch = &launches[index];
    if (!CLAIM(launch->routine, NULL, routine)) {
        slot_cancel(record_slot(index));
        return NULL;
    }
    follow_thread_creation((uintptr_t)routine, frame);
    launch->argument = argument;
    launch->stack_size = stack_size_of(attributes);
    return launch;
}

static struct slot *give_up(struct launch *launch)
{
    launch->argument = NULL;
    STORE(launch->routine, NULL);
    return record_slot(launch - launches);
}

struct call {
    void *(*routine)(void *);
    void *argument;
};

static __attribute__((noinline)) struct call enter_thread(struct launch *launch, uintptr_t base)
{
    struct call call = {launch->routine, launch->argument};
    /* Half, because the thread's own storage takes an unknown part of its stack. */
    struct stack_span stack = {base, launch->stack_size / 2};
    slot_enter(give_up(launch), stack);
    follow_thread_start();
    return call;
}

static void *run_thread(void *launch)
{
    struct call call = enter_thread(launch, CALL_SP());
    return call.routine(call.argument);
}

static int run_c11_thread(void *launch)
{
    struct call call = enter_thread(launch, CALL_SP());
    return ((thrd_start_t)(void *)call.routine)(call.argument);
}

EXPORT int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                          void *(*routine)(void *), void *argument)
{
    struct launch *launch = prepare(routine, argument, attributes, FRAME());
    if (!launch)
        return REAL(pthread_create)(thread, attributes, routine, argument);
    int failure = real_pthread_create(thread, attributes, run_thread, launch);
    if (failure)
        slot_cancel(give_up(launch));
    return failure;
}

EXPORT int thrd_create(thrd_t *thread, thrd_start_t routine, void *argument)
{
    struct launch *launch = prepare((void *)routine, argument, NULL, FRAME());
    if (!launch)
        return REAL(thrd_create)(thread, routine, argument);
    int result = real_thrd_create(thread, run_c11_thread, launch);
    /* Not "unless it succeeded": libraries that bring their own C11 threads give success a 1. */
    if (result == thrd_error || result == thrd_nomem)
        slot_cancel(give_up(launch));
    return result;
}
