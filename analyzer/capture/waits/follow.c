#include "capture/waits/follow.h"
#include "base/macros.h"
#include "capture/target/raw.h"
#include "capture/threads/glibc.h"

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

void follow_glibc_waits(struct look_context *look)
{
    FOR_EACH(thread, look->snapshot->threads, look->snapshot->thread_count)
        if (!thread->wait.need && may_be_blocked(thread))
            follow_to_thread(look, thread);
}

void follow_outside_waits(struct look_context *look)
{
    const struct memory_map *map = target_memory_map(look->target, false);
    int catches_signals = -1;
    FOR_EACH(thread, look->snapshot->threads, look->snapshot->thread_count) {
        struct wait *wait = &thread->wait;
        if (!wait->object || wait->need || wait->resource || thread->managed ||
            !may_be_blocked(thread))
            continue;
        if (catches_signals < 0)
            catches_signals = target_catches_signals(look->target);
        const struct mapping *mapping = memory_map_find(map, wait->object);
        bool is_shared = mapping && mapping->shared;
        wait->is_signals_only = !is_shared && catches_signals && wait->kind != WAIT_LOCK;
        if (is_shared || wait->is_signals_only)
            wait->need = need_new(look->snapshot, NEED_OUTSIDE);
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

void note_hidden_waits(struct look_context *look)
{
    if (are_waits_hidden(look->snapshot))
        snapshot_add_caveat(look->snapshot,
                            "/proc/PID/task/TID/syscall cannot be read, so its waits are hidden; "
                            "use a core file",
                            true);
}
