/* oneTBB, read from memory. Each arena is a pool, whose workers are the threads that run its tasks
 * just now: the library's own, and any of the application's that help while they wait. */
#include "base/macros.h"
#include "pools/sources.h"
#include "pools/tbb/layout.h"
#include "threads/memory.h"

#include <string.h>
#include <utlist.h>

static const char LIBRARY[] = "libtbb.so.12*";

/* An arena in one look. */
struct arena_view {
    struct tbb_seat seat;
    struct pool *pool;    /* NULL while nobody dispatches in it */
    struct thread *guest; /* an application's thread that is attached and does not help */
    int seated;
    bool has_worker;
    UT_hash_handle hh;
};

static void *open_tbb(struct look_context *look)
{
    return target_find_mapping(look->target, LIBRARY) ? roster_open(look) : NULL;
}

static struct arena_view *find_view(struct arena_view *views, uint64_t arena)
{
    struct arena_view *view;
    HASH_FIND(hh, views, &arena, sizeof arena, view);
    return view;
}

static void add_participant(struct roster *roster, struct look_context *look,
                            struct arena_view *view, struct thread *thread)
{
    if (!view->pool) {
        uint64_t arena = view->seat.arena;
        const char *name = arena_printf(&look->snapshot->arena, "task_arena %#lx", arena);
        view->pool = snapshot_add_pool(look->snapshot, arena, name);
        view->pool->library = "oneTBB";
    }
    roster_add_busy(roster, look, view->pool, thread);
}

static void enlist(struct roster *roster, struct look_context *look, struct arena_view **views,
                   struct thread *thread)
{
    uint64_t data = roster_tie(roster, look, thread, tbb_recognise_thread);
    struct tbb_seat seat;
    if (!data || !tbb_read_seat(look->target, data, &seat))
        return;
    struct arena_view *view = find_view(*views, seat.arena);
    if (!view) {
        view = ARENA_NEW(&look->snapshot->arena, struct arena_view);
        view->seat = seat;
        HASH_ADD(hh, *views, seat.arena, sizeof seat.arena, view);
    }
    view->seated++;
    view->has_worker |= seat.is_worker;
    if (thread->pool)
        return;
    if (seat.is_worker || seat.dispatching)
        add_participant(roster, look, view, thread);
    else
        view->guest = thread;
}

/* Asleep in the scheduler itself, for want of a task to help with. */
static bool is_helping(struct look_context *look, struct thread *thread)
{
    const struct stack *stack = look_stack(look, thread);
    if (!stack || thread->wait.kind != WAIT_FUTEX || stack_find(stack, "r1::wait_on_address") ||
        stack_find(stack, "r1::wait_bounded_queue_monitor"))
        return false;
    FOR_EACH(frame, stack->frames, stack->depth)
        if (!frame->module || !strstr(frame->module, "/libc.so"))
            return frame->module && strstr(frame->module, "/libtbb.so");
    return false;
}

/* A helper that sleeps though tasks are queued may not take those: it is blocked like any other. */
static void mark_helpers(struct look_context *look, struct pool *pool)
{
    struct thread *worker;
    DL_FOREACH(pool->workers, worker) {
        if (worker->activity != ACTIVITY_BLOCKED || !is_helping(look, worker))
            continue;
        worker->wait.kind = WAIT_ALL;
        if (pool->queued == 0)
            worker->activity = ACTIVITY_IDLE;
    }
}

/* Arenas share the workers. If one has them all, what is enqueued to empty arenas waits for it.
 * False if those cannot be found, as from 2021.10. */
static bool add_deserted_work(struct look_context *look, struct arena_view *views,
                              const struct arena_view *view, struct backlog *backlog)
{
    for (const struct arena_view *other = views; other; other = other->hh.next)
        if (other->has_worker != (other == view))
            return true;
    uint64_t neighbours[TBB_MAX_ARENAS];
    size_t count = tbb_list_neighbours(look->target, view->seat.arena, neighbours);
    FOR_EACH(neighbour, neighbours, count) {
        const struct arena_view *other = find_view(views, *neighbour);
        if (!other || !other->pool)
            tbb_read_enqueued(look->target, *neighbour, backlog);
    }
    return count > 0;
}

static bool all_await_threads(const struct pool *pool)
{
    for (const struct thread *worker = pool->workers; worker; worker = worker->next)
        if (worker->activity != ACTIVITY_BLOCKED || !worker->wait.object)
            return false;
    return true;
}

static void describe(struct roster *roster, struct look_context *look, struct arena_view *views,
                     struct arena_view *view)
{
    bool may_be_stuck =
        view->pool ? pool_is_all_blocked(view->pool) : view->guest && view->guest->wait.object;
    if (!view->pool && !may_be_stuck)
        return;
    struct tbb_arena arena;
    if (!tbb_read_arena(look->target, &view->seat, &arena)) {
        if (view->pool && may_be_stuck && view->pool->workers->still_ms >= look->stall_ms / 2)
            snapshot_add_caveat(look->snapshot,
                                "this release of oneTBB keeps its arenas in an unknown way, so "
                                "their queues cannot be read",
                                !look->thorough);
        return;
    }
    /* With no worker to come, a thread that waits for its own task without helping is the pool. */
    if (!view->pool && backlog_releases(&arena.backlog, roster, look, view->guest))
        add_participant(roster, look, view, view->guest);
    if (!view->pool)
        return;
    bool seen_all = !may_be_stuck || add_deserted_work(look, views, view, &arena.backlog);
    /* A thread that is away in a nested arena keeps its slot, and will be back for more. */
    view->pool->tentative = arena.occupied > view->seated;
    backlog_apply(&arena.backlog, roster, look, view->pool);
    if (look->thorough)
        mark_helpers(look, view->pool);
    if (look->thorough && !seen_all && !arena.backlog.count && all_await_threads(view->pool))
        view->pool->queued = QUEUE_UNKNOWN;
}

static void look_at_tbb(void *state, struct look_context *look)
{
    struct roster *roster = state;
    struct arena_view *views = NULL;
    roster_check_layout(roster, look, "oneTBB");
    roster_call(roster, look);
    FOR_EACH(thread, look->snapshot->threads, look->snapshot->thread_count)
        enlist(roster, look, &views, thread);
    for (struct arena_view *view = views; view; view = view->hh.next)
        describe(roster, look, views, view);
    HASH_CLEAR(hh, views);
}

const struct pool_source tbb_source = {open_tbb, look_at_tbb, roster_close};
