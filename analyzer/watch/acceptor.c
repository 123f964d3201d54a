#include "watch/acceptor.h"

#include "base/macros.h"
#include "base/task_stat.h"
#include "capture/threads/syscalls.h"

#include <utlist.h>

void acceptor_deinit(struct acceptor *acceptor)
{
    if (acceptor->notes)
        snapshot_deinit(&acceptor->snapshot);
}

/* An event loop is ready for more whatever it polls. A task polls only its own connection. */
static bool awaits_clients(struct look_context *look, const struct thread *thread)
{
    if (thread->wait.kind != WAIT_POLL)
        return thread->wait.kind == WAIT_ACCEPT;
    int fds[FEW_DESCRIPTORS];
    size_t count = syscall_descriptors(look->target, thread, fds);
    FOR_EACH(fd, fds, count) {
        struct descriptor descriptor;
        if (target_describe_fd(look->target, *fd, &descriptor) &&
            (descriptor.kind == DESCRIPTOR_LISTENER || descriptor.kind == DESCRIPTOR_EPOLL))
            return true;
    }
    return count == 0;
}

static struct thread sum_up_threads(struct arena *arena, struct look_context *look)
{
    const struct thread *first = look->snapshot->threads;
    struct thread worker = {
        .tid = first->tid,
        .inner_tid = first->tid,
        .name = arena_strdup(arena, first->name),
        .kernel = first->kernel,
        .still_ms = first->still_ms,
        .wait = first->wait,
        .stack = first->stack ? stack_copy(arena, first->stack) : NULL,
        .activity = first->wait.kind == WAIT_NONE ? ACTIVITY_RUNNING : ACTIVITY_BLOCKED,
    };
    worker.wait.need = NULL;
    worker.wait.resource = NULL;
    worker.wait.detail = arena_strdup(arena, first->wait.detail);
    worker.wait.advice = arena_strdup(arena, first->wait.advice);
    bool idle = false;
    FOR_EACH(thread, look->snapshot->threads, look->snapshot->thread_count) {
        worker.computes |= thread->computes;
        idle = idle ||
               (thread->pool ? thread->activity == ACTIVITY_IDLE : awaits_clients(look, thread));
    }
    if (idle || worker.computes)
        worker.activity = idle ? ACTIVITY_IDLE : ACTIVITY_RUNNING;
    return worker;
}

static void note_pools(struct acceptor *acceptor, const struct snapshot *snapshot)
{
    acceptor->has_pools = false;
    for (const struct pool *pool = snapshot->pools; pool; pool = pool->next) {
        bool is_first_thread = pool->worker_count == 1 && pool->workers == snapshot->threads;
        acceptor->has_pools |= !pool->tentative && !is_first_thread;
        acceptor->had_own_loop |= !pool->tentative && is_first_thread;
    }
}

void acceptor_note(struct acceptor *acceptor, struct look_context *look)
{
    const struct snapshot *seen = look->snapshot;
    acceptor->present = seen->clients && seen->thread_count;
    if (!acceptor->present)
        return;
    struct task_stat stat;
    if (!acceptor->notes && task_stat_read(seen->pid, &stat))
        acceptor->parent = stat.parent;
    acceptor_deinit(acceptor);
    acceptor->notes++;
    acceptor->has_one_thread = seen->thread_count == 1;
    note_pools(acceptor, seen);

    struct snapshot *kept = &acceptor->snapshot;
    snapshot_init(kept, seen->pid, seen->program);
    kept->for_report = seen->for_report;
    kept->unread_runtime = seen->unread_runtime;
    kept->threads = ARENA_NEW(&kept->arena, struct thread);
    if (!acceptor->has_pools)
        kept->threads[kept->thread_count++] = sum_up_threads(&kept->arena, look);
    for (const struct caveat *caveat = seen->caveats; caveat; caveat = caveat->next)
        snapshot_add_caveat(kept, caveat->text, caveat->blind);
    for (const struct waiting_clients *each = seen->clients; each; each = each->next) {
        struct waiting_clients *copy = ARENA_NEW(&kept->arena, struct waiting_clients);
        *copy = *each;
        copy->address = arena_strdup(&kept->arena, each->address);
        DL_APPEND(kept->clients, copy);
    }
}
