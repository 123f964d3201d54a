#include "made_up_looks.h"

#include <utlist.h>

struct snapshot *new_snapshot(struct snapshot *snapshot)
{
    snapshot_init(snapshot, 1, "host");
    snapshot->threads = ARENA_ARRAY(&snapshot->arena, struct thread, MOST_WORKERS);
    return snapshot;
}

static const struct frame some_frame = {.function = "wait"};
static const struct stack somewhere = {&some_frame, 1};

struct thread *add_thread(struct snapshot *snapshot, enum wait_kind kind, uint64_t wakeups)
{
    struct thread *thread = &snapshot->threads[snapshot->thread_count++];
    thread->tid = thread->inner_tid = (pid_t)snapshot->thread_count;
    thread->wait = (struct wait){kind, .fd = -1};
    thread->kernel.wakeups = wakeups;
    thread->stack = &somewhere;
    return thread;
}

void add_clients(struct snapshot *snapshot, struct waiting_clients clients)
{
    struct waiting_clients *copy = ARENA_NEW(&snapshot->arena, struct waiting_clients);
    *copy = clients;
    copy->address = "port 80";
    DL_APPEND(snapshot->clients, copy);
}
