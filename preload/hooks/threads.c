/* The life of the process and of its threads. */
#include "hooks/threads.h"

#include "hooks/real.h"
#include "record/latch.h"
#include "record/slots.h"
#include "watcher/enrol.h"
#include "watcher/tree.h"

#include <errno.h>
#include <sys/auxv.h>

/* The kernel keeps far more than this free below the first thread's stack. */
enum { MAIN_STACK_REACH = 4 << 20 };

enum phase { PHASE_LOADED, PHASE_ALONE, PHASE_ENROLLING, PHASE_WATCHED, PHASE_UNWATCHED };
static int phase;
static pthread_key_t exit_key;
static bool has_exit_key;

/* What each new thread is to run. Not in the record, where it would be open to the watcher and
 * hidden from leak checkers. */
static struct launch {
    void *(*routine)(void *);
    void *argument;
    size_t stack_size;
} launches[RECORD_SLOTS];

static void after_fork(void)
{
    uintptr_t stack_base = self ? self->stack_base : 0;
    record_disown();
    slots_begin_alone(stack_base, stack_base ? stack_reach : 0);
    phase = PHASE_ALONE;
}

__attribute__((constructor)) static void start_up(void)
{
    if (!CLAIM(phase, PHASE_LOADED, PHASE_UNWATCHED))
        return;
    int saved_errno = errno;
    real_find_all();
    if (!getauxval(AT_SECURE) && pthread_atfork(NULL, NULL, after_fork) == 0) {
        tree_begin();
        bool is_main = SYSCALL(gettid) == SYSCALL(getpid);
        slots_begin_alone(getauxval(AT_RANDOM), is_main ? MAIN_STACK_REACH : 0);
        STORE(phase, PHASE_ALONE);
    }
    errno = saved_errno;
}

__attribute__((destructor)) static void shut_down(void)
{
    if (latches_unread())
        enrol_farewell();
}

/* A key's destructor runs however the thread ends: by return, pthread_exit() or cancellation. */
static void leave_thread(void *unused)
{
    (void)unused;
    slot_leave();
}

bool begin_watching(void)
{
    start_up();
    if (CLAIM(phase, PHASE_ALONE, PHASE_ENROLLING)) {
        int saved_errno = errno;
        has_exit_key = has_exit_key || pthread_key_create(&exit_key, leave_thread) == 0;
        bool watched = has_exit_key && enrol();
        if (watched) {
            slots_move_in();
            pthread_setspecific(exit_key, &exit_key);
        }
        STORE(phase, watched ? PHASE_WATCHED : PHASE_UNWATCHED);
        errno = saved_errno;
    }
    return LOAD(phase) == PHASE_WATCHED;
}

static struct launch *prepare(void *(*routine)(void *), void *argument,
                              const pthread_attr_t *attributes, uintptr_t created_at)
{
    struct slot *slot = begin_watching() ? slot_reserve((uintptr_t)routine, created_at) : NULL;
    if (!slot)
        return NULL;
    struct launch *launch = &launches[slot - record->slots];
    *launch = (struct launch){routine, argument, 0};
    pthread_attr_t defaults;
    pthread_attr_init(&defaults);
    pthread_attr_getstacksize(attributes ? attributes : &defaults, &launch->stack_size);
    pthread_attr_destroy(&defaults);
    return launch;
}

static struct slot *slot_of(const struct launch *launch)
{
    return &record->slots[launch - launches];
}

static __attribute__((noinline)) struct launch enter_thread(struct launch *launch, uintptr_t base)
{
    struct launch mine = *launch;
    launch->argument = NULL;
    /* Half, because the thread's own storage takes an unknown part of its stack. */
    slot_enter(slot_of(launch), base, mine.stack_size / 2);
    pthread_setspecific(exit_key, &exit_key);
    return mine;
}

static void *run_thread(void *launch)
{
    struct launch mine = enter_thread(launch, CALL_SP());
    return mine.routine(mine.argument);
}

static int run_c11_thread(void *launch)
{
    struct launch mine = enter_thread(launch, CALL_SP());
    return ((thrd_start_t)(void *)mine.routine)(mine.argument);
}

EXPORT int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                          void *(*routine)(void *), void *argument)
{
    struct launch *launch = prepare(routine, argument, attributes, CALLER());
    if (!launch)
        return REAL(pthread_create)(thread, attributes, routine, argument);
    int failure = real_pthread_create(thread, attributes, run_thread, launch);
    if (failure)
        slot_cancel(slot_of(launch));
    return failure;
}

EXPORT int thrd_create(thrd_t *thread, thrd_start_t routine, void *argument)
{
    struct launch *launch = prepare((void *)routine, argument, NULL, CALLER());
    if (!launch)
        return REAL(thrd_create)(thread, routine, argument);
    int result = real_thrd_create(thread, run_c11_thread, launch);
    if (result != thrd_success)
        slot_cancel(slot_of(launch));
    return result;
}

/* GCC's ASan refuses to run unless it is the first library. A program's own options come first. */
const char *__asan_default_options(void);
EXPORT const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}
