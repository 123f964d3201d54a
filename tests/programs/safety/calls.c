/* Hooked calls, made where and how a hook would least expect them. */
#include "host.h"

#include <dlfcn.h>
#include <limits.h>
#include <linux/futex.h>
#include <poll.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <threads.h>
#include <ucontext.h>

enum { ROUNDS = 20000, WAYS_TO_WAIT = 5, FIBER_STACK_BYTES = 64 * 1024 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static sem_t started, never;
static int silence[2];

static void prepare_waits(void)
{
    sem_init(&started, 0, 0);
    sem_init(&never, 0, 0);
    NEED(pipe(silence) == 0);
}

static void unlock(void *cleanups)
{
    ++*(int *)cleanups;
    pthread_mutex_unlock(&lock);
}

static void wait_forever(long way)
{
    char byte;
    sem_post(&started);
    for (;;)
        if (way == 0)
            sem_wait(&never);
        else if (way == 1)
            sleep(UINT_MAX);
        else if (way == 2)
            NOTE(read(silence[0], &byte, 1));
        else if (way == 3)
            poll(&(struct pollfd){silence[0], POLLIN, 0}, 1, -1);
        else
            pthread_cond_wait(&changed, &lock);
}

static int cleanups;

static void *await_cancellation(void *way)
{
    pthread_mutex_lock(&lock);
    pthread_cleanup_push(unlock, &cleanups);
    wait_forever((long)way);
    pthread_cleanup_pop(true);
    return NULL;
}

CASE(cancel)
{
    prepare_waits();
    for (long way = 0; way < WAYS_TO_WAIT; way++) {
        void *result;
        pthread_t thread = start_thread(await_cancellation, (void *)way);
        sem_wait(&started);
        pthread_cancel(thread);
        pthread_join(thread, &result);
        NOTE(result == PTHREAD_CANCELED);
    }
    NOTE(cleanups);
    finale();
}

static sigjmp_buf escape;

static void jump(int number)
{
    siglongjmp(escape, number);
}

CASE(longjmp)
{
    use_threads();
    prepare_waits();
    signal(SIGALRM, jump);
    for (volatile long way = 1; way < WAYS_TO_WAIT - 1; way++)
        if (!sigsetjmp(escape, true)) {
            ualarm(10000, 0);
            wait_forever(way);
        }
    finale();
}

/* Calls that neither block nor fail, and so must leave errno alone. */
static void call_hooks(void)
{
    pthread_mutex_t own = PTHREAD_MUTEX_INITIALIZER;
    sem_t permit;
    sem_init(&permit, 0, 0);
    pthread_mutex_lock(&own);
    pthread_cond_signal(&changed);
    pthread_mutex_unlock(&own);
    sem_post(&permit);
    sem_wait(&permit);
    poll(NULL, 0, 0);
    syscall(SYS_futex, &permit, FUTEX_WAKE_PRIVATE, 1);
    if (write(STDOUT_FILENO, "", 0) != 0)
        abort();
}

static void call_hooks_in_handler(int number)
{
    (void)number;
    int saved_errno = errno;
    call_hooks();
    errno = saved_errno;
}

CASE(signal_handlers)
{
    sigaction(SIGALRM,
              &(struct sigaction){.sa_handler = call_hooks_in_handler, .sa_flags = SA_RESTART},
              NULL);
    ualarm(100, 100);
    for (int i = 0; i < ROUNDS; i++) {
        if (i % 1000 == 0)
            use_threads();
        call_hooks();
    }
    ualarm(50000, 50000);
    finale();
}

static void *call_hooks_in_thread(void *result)
{
    call_hooks();
    return result;
}

static void run_before_constructors(int argc, char **argv)
{
    /* An older glibc has not set threads up yet, and would crash without us too. */
    if (!__GLIBC_PREREQ(2, 34) || !argc || !is_case(argv, "before_constructors"))
        return;
    call_hooks();
    sysconf(_SC_NPROCESSORS_ONLN);
    pthread_join(start_thread(call_hooks_in_thread, NULL), NULL);
}
__attribute__((used, section(".preinit_array"))) static void *early = run_before_constructors;

CASE(before_constructors)
{
    finale();
}

static void *note_first_errno(void *unused)
{
    NOTE(errno);
    return unused;
}

CASE(errno)
{
    errno = EDOM;
    pthread_join(start_thread(note_first_errno, NULL), NULL);
    call_hooks();
    NOTE(errno);
    char byte;
    prepare_waits();
    NOTE(read(-1, &byte, 1));
    NOTE(write(-1, &byte, 1));
    NOTE(sem_trywait(&never));
    NOTE(sem_timedwait(&never, &(struct timespec){0}));
    NOTE(nanosleep(&(struct timespec){-1, 0}, NULL));
    NOTE(syscall(SYS_futex, &silence[0], FUTEX_WAIT, -1, NULL));
    NOTE(syscall(-1));
    NOTE(sysconf(-1));
    finale();
}

/* The stack lies between two pages that must not be touched. */
static void run_fiber(void (*function)(void))
{
    size_t page = getpagesize();
    char *area = mmap(NULL, FIBER_STACK_BYTES + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0);
    mprotect(area + page, FIBER_STACK_BYTES, PROT_READ | PROT_WRITE);
    ucontext_t caller, fiber;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){area + page, 0, FIBER_STACK_BYTES};
    fiber.uc_link = &caller;
    makecontext(&fiber, function, 0);
    swapcontext(&caller, &fiber);
    munmap(area, FIBER_STACK_BYTES + 2 * page);
}

CASE(fibers)
{
    task_runner = run_fiber;
    run_fiber(risk_deadlock);
    run_fiber(call_hooks);
    task_runner = NULL;
    run_fiber(finale);
}

CASE(smallest_stack)
{
    pthread_attr_t smallest;
    pthread_attr_init(&smallest);
    pthread_attr_setstacksize(&smallest, PTHREAD_STACK_MIN);
    pthread_t thread;
    NOTE(pthread_create(&thread, &smallest, call_hooks_in_thread, NULL));
    pthread_join(thread, NULL);
    finale();
}

/* Such a condvar is one pointer wide. */
int old_wait(void *condvar, pthread_mutex_t *mutex), old_signal(void *condvar);
__asm__(".symver old_wait, pthread_cond_wait@GLIBC_2.2.5");
__asm__(".symver old_signal, pthread_cond_signal@GLIBC_2.2.5");

static struct {
    void *condvar;
    char guard[sizeof(pthread_cond_t)];
    bool ready;
} old = {.guard = "where a new condvar would reach"};

static void *signal_old(void *unused)
{
    pthread_mutex_lock(&lock);
    old.ready = true;
    old_signal(&old.condvar);
    pthread_mutex_unlock(&lock);
    return unused;
}

CASE(old_condvar)
{
    pthread_mutex_lock(&lock);
    pthread_t thread = start_thread(signal_old, NULL);
    while (!old.ready)
        old_wait(&old.condvar, &lock);
    pthread_mutex_unlock(&lock);
    pthread_join(thread, NULL);
    printf("%.*s\n", (int)sizeof old.guard, old.guard);
    finale();
}

static mtx_t c11_lock;
static cnd_t c11_changed;

static int signal_c11(void *ready)
{
    mtx_lock(&c11_lock);
    *(bool *)ready = true;
    cnd_broadcast(&c11_changed);
    mtx_unlock(&c11_lock);
    return -7;
}

CASE(c11)
{
    thrd_t thread;
    bool ready = false;
    int result;
    mtx_init(&c11_lock, mtx_plain);
    cnd_init(&c11_changed);
    mtx_lock(&c11_lock);
    NOTE(cnd_timedwait(&c11_changed, &c11_lock, &(struct timespec){0}));
    NOTE(thrd_create(&thread, signal_c11, &ready));
    while (!ready)
        cnd_wait(&c11_changed, &c11_lock);
    NOTE(thrd_join(thread, &result));
    NOTE(-result);
    NOTE(thrd_sleep(&(struct timespec){0, 1}, NULL));
    finale();
}

static void *load_plugin(void)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s/safety_plugin",
             (int)(strrchr(arguments[0], '/') - arguments[0]), arguments[0]);
    return dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

CASE(dlopen)
{
    NOTE(dlclose(load_plugin()));
    NOTE(dlsym(RTLD_DEFAULT, "no such symbol") == NULL);
    call_hooks();
    use_threads();
    puts(dlerror());
    finale();
}

CASE(exceptions)
{
    ((void (*)(void))dlsym(load_plugin(), "unwind_every_way"))();
    finale();
}
