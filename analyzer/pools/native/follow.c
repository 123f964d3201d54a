/* Follows waits to the threads that can end them. */
#include "base/macros.h"
#include "pools/native/glibc.h"
#include "pools/native/native.h"
#include "pools/native/sockets.h"

#include <unistd.h>

static void follow_to_thread(struct scene *scene, struct thread *waiter)
{
    struct wait *wait = &waiter->wait;
    bool unsorted = wait->kind == WAIT_FUTEX;
    struct thread *other = NULL;
    pid_t owner = unsorted || wait->kind == WAIT_LOCK ? glibc_lock_owner(scene->target, waiter) : 0;
    if (owner) {
        wait->kind = WAIT_LOCK;
        other = snapshot_thread(scene->snapshot, owner);
    } else if ((unsorted || wait->kind == WAIT_JOIN) &&
               (other = glibc_join_target(scene, waiter))) {
        wait->kind = WAIT_JOIN;
    }
    if (other)
        wait->need = need_thread(scene->snapshot, other, NULL);
    else if (owner && !wait->detail)
        wait->detail =
            arena_printf(&scene->snapshot->arena,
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
static void time_cycles(struct scene *scene)
{
    enum { PAUSE_MS = 40 };
    bool paused = false;
    FOR_EACH(thread, scene->snapshot->threads, scene->snapshot->thread_count) {
        if (!may_be_in_new_cycle(thread))
            continue;
        paused = paused || usleep(PAUSE_MS * 1000) == 0;
        struct thread later = *thread;
        if (paused && target_inspect_thread(scene->target, NULL, &later) &&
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

void native_follow_waits(struct scene *scene)
{
    if (scene->asked && are_waits_hidden(scene->snapshot))
        snapshot_add_caveat(scene->snapshot,
                            "/proc/PID/task/TID/syscall cannot be read, so its waits are hidden; "
                            "use a core file",
                            true);
    FOR_EACH(thread, scene->snapshot->threads, scene->snapshot->thread_count)
        if (!thread->wait.need && thread->activity != ACTIVITY_IDLE)
            follow_to_thread(scene, thread);
    sockets_follow(scene);
    if (scene->asked && scene->stall_ms)
        time_cycles(scene);
}
