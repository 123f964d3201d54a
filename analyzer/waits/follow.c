/* Follows waits to the threads that can end them. */
#include "waits/follow.h"
#include "base/macros.h"
#include "threads/glibc.h"
#include "waits/sockets.h"

#include <unistd.h>

static void follow_to_thread(struct look_context *look, struct thread *waiter)
{
    struct wait *wait = &waiter->wait;
    bool unsorted = wait->kind == WAIT_FUTEX;
    struct thread *other = NULL;
    pid_t owner = unsorted || wait->kind == WAIT_LOCK ? glibc_lock_owner(look->target, waiter) : 0;
    if (owner) {
        wait->kind = WAIT_LOCK;
        other = snapshot_thread(look->snapshot, owner);
    } else if ((unsorted || wait->kind == WAIT_JOIN) && (other = glibc_join_target(look, waiter))) {
        wait->kind = WAIT_JOIN;
    }
    if (other)
        wait->need = need_thread(look->snapshot, other, NULL);
    else if (owner && !wait->detail)
        wait->detail =
            arena_printf(&look->snapshot->arena,
                         "held by thread %d, which has ended or is in another process", owner);
}

static const struct thread *awaited_by(const struct thread *thread)
{
    const struct need *need = thread->wait.need;
    return need && need->kind == NEED_THREAD ? need->thread : NULL;
}

static bool may_be_in_new_cycle(const struct thread *thread)
{
    return !thread->still_ms && awaited_by(thread) && awaited_by(awaited_by(thread));
}

/* Only waits that have lasted prove a cycle. One outside any pool starts no stall clock, so there
 * may be no second look to show that. */
static void time_cycles(struct look_context *look)
{
    enum { PAUSE_MS = 40 };
    bool paused = false;
    FOR_EACH(thread, look->snapshot->threads, look->snapshot->thread_count) {
        if (!may_be_in_new_cycle(thread))
            continue;
        paused = paused || usleep(PAUSE_MS * 1000) == 0;
        struct thread later = *thread;
        if (paused && target_inspect_thread(look->target, NULL, &later) &&
            later.kernel.state == RUN_WAITING && later.kernel.wakeups == thread->kernel.wakeups)
            thread->still_ms = PAUSE_MS;
    }
}

/* Some sandboxes' kernels lack the file, and then every thread seems to be running. */
static bool are_waits_hidden(const struct snapshot *snapshot)
{
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count)
        if (thread->kernel.syscall != SYSCALL_UNKNOWN || thread->wait.kind != WAIT_NONE ||
            thread->pool)
            return false;
    return snapshot->thread_count > 0;
}

void native_follow_waits(struct look_context *look)
{
    if (look->thorough && are_waits_hidden(look->snapshot))
        snapshot_add_caveat(look->snapshot,
                            "/proc/PID/task/TID/syscall cannot be read, so its waits are hidden; "
                            "use a core file",
                            true);
    FOR_EACH(thread, look->snapshot->threads, look->snapshot->thread_count)
        if (!thread->wait.need && thread->activity != ACTIVITY_IDLE)
            follow_to_thread(look, thread);
    sockets_follow(look);
    if (look->thorough && look->stall_ms)
        time_cycles(look);
}
