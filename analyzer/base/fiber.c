#include "base/fiber.h"

#include "base/clock.h"
#include "base/macros.h"

#include <libiberty/libiberty.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>

/* As much as a main thread gets, since libdw and the demangler recurse deeply. */
enum { STACK_BYTES = 8 << 20, GUARD_BYTES = 64 << 10 };

struct fiber {
    ucontext_t context, caller;
    char *stack;
    void (*function)(void *argument); /* NULL once it has returned */
    void *argument;
    int fd;
    int64_t due_ms;
};

static struct fiber *running;
static struct fiber *spare; /* most functions never wait, so one stack serves them all */

static bool is_readable_within(int fd, int64_t limit_ms)
{
    int timeout = (int)MIN(MAX(limit_ms, 0), INT32_MAX);
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, timeout) > 0;
}

void fiber_wait(int fd, int64_t limit_ms)
{
    if (!running) {
        is_readable_within(fd, limit_ms);
        return;
    }
    running->fd = fd;
    running->due_ms = monotonic_ms() + limit_ms;
    swapcontext(&running->context, &running->caller);
}

static struct fiber *create(void)
{
    struct fiber *fiber = xcalloc(1, sizeof *fiber);
    fiber->stack = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
    if (fiber->stack == MAP_FAILED)
        xmalloc_failed(STACK_BYTES);
    mprotect(fiber->stack, GUARD_BYTES, PROT_NONE);
    return fiber;
}

static void release(struct fiber *fiber)
{
    if (spare) {
        munmap(spare->stack, STACK_BYTES);
        free(spare);
    }
    spare = fiber;
}

static void enter(void)
{
    running->function(running->argument);
    running->function = NULL;
}

static struct fiber *run(struct fiber *fiber)
{
    running = fiber;
    swapcontext(&fiber->caller, &fiber->context);
    running = NULL;
    if (fiber->function)
        return fiber;
    release(fiber);
    return NULL;
}

static void rewind_stack(struct fiber *fiber)
{
    getcontext(&fiber->context);
    fiber->context.uc_stack = (stack_t){.ss_sp = fiber->stack, .ss_size = STACK_BYTES};
    fiber->context.uc_link = &fiber->caller;
    makecontext(&fiber->context, enter, 0);
}

struct fiber *fiber_start(void (*function)(void *argument), void *argument)
{
    struct fiber *fiber = spare ?: create();
    spare = NULL;
    fiber->function = function;
    fiber->argument = argument;
    rewind_stack(fiber);
    return run(fiber);
}

struct fiber *fiber_resume(struct fiber *fiber)
{
    bool is_over = monotonic_ms() >= fiber->due_ms || is_readable_within(fiber->fd, 0);
    return is_over ? run(fiber) : fiber;
}

void fiber_finish(struct fiber *fiber)
{
    for (; fiber; fiber = fiber_resume(fiber))
        is_readable_within(fiber->fd, fiber->due_ms - monotonic_ms());
}

int fiber_awaited_fd(const struct fiber *fiber)
{
    return fiber->fd;
}

int64_t fiber_due_ms(const struct fiber *fiber)
{
    return fiber->due_ms;
}
