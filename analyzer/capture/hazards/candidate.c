/* "A woke B, waited, and was woken by B" is also true of much that is healthy:
 *
 *     a barrier, or a producer and its consumer   they are not tasks of one loop
 *     a wait for another pool of the same class   the loops hold different queues
 *     a lock or a connection that B took first    A blocked only after B had begun
 *     a wait that would have run the task itself  likewise: it blocks only once the task is taken
 *
 * So a wait that began while the spare still slept needs no more evidence. The scheduler often lets
 * the spare run first, though, and then the wait itself must show that it is of neither kind. */
#include "capture/hazards/candidate.h"

#include "base/macros.h"
#include "capture/hazards/helping.h"
#include "capture/hazards/stack_words.h"
#include "capture/threads/memory.h"

#include <utlist.h>

struct latch_paths {
    struct call_path submit, wait, idle, result;
};

static struct latch_paths paths_of(const struct hazard_candidate *candidate)
{
    const struct stack *const *stacks = candidate->stacks;
    return (struct latch_paths){
        call_path_of(candidate->look, stacks[MOMENT_SUBMIT]),
        call_path_of(candidate->look, stacks[MOMENT_WAIT]),
        call_path_of(candidate->look, stacks[MOMENT_SPARE_IDLE]),
        call_path_of(candidate->look, stacks[MOMENT_RESULT]),
    };
}

/* The index of the loop: the function that the spare idled in and then ran the task from. The
 * waiter must have submitted and waited within one call from that same function. -1 if not. */
static ssize_t find_loop(const struct latch_paths *paths)
{
    size_t shared = call_paths_shared(paths->idle, paths->result);
    if (!shared || call_paths_shared(paths->idle, paths->wait) != shared ||
        call_paths_shared(paths->submit, paths->wait) < shared)
        return -1;
    size_t loop = shared - 1;
    /* Paths that part after one and the same call have only a thread's start-up code in common. */
    if (call_paths_leave_alike(paths->idle, paths->result, loop) ||
        call_paths_leave_alike(paths->idle, paths->wait, loop) ||
        !call_paths_leave_alike(paths->submit, paths->wait, loop))
        return -1;
    return (ssize_t)loop;
}

/* Where an adapter has seen the submit, the loop is whatever called the user's code. */
static ssize_t find_library_loop(const struct latch_paths *paths)
{
    size_t shared = call_paths_shared(paths->submit, paths->wait), task = 0;
    while (task < shared && !paths->wait.calls[task].has_user_code)
        task++;
    if (task == shared)
        return -1;
    /* Templates from the library's headers are compiled into the program. */
    while (task && calls_share_module(&paths->wait.calls[task - 1], &paths->wait.calls[task]))
        task--;
    return (ssize_t)task - 1;
}

/* The spare was doing what the waiter does, with a turn at the same resource. */
static bool spare_was_a_peer(const struct latch_paths *paths)
{
    return call_paths_shared(paths->result, paths->wait) >
           call_paths_shared(paths->submit, paths->wait);
}

/* The loop must have called the user's code. An interpreter's own locks pass between its threads in
 * much the same way, as does a lock between threads that each call a library's barrier. */
static bool is_users_task(const struct latch_paths *paths, size_t loop)
{
    for (size_t i = loop + 1; i < paths->wait.length; i++)
        if (paths->wait.calls[i].has_user_code)
            return true;
    return false;
}

static bool is_on_path(const struct path_call *call, struct call_path path, size_t first,
                       size_t end)
{
    for (size_t i = first; i < MIN(end, path.length); i++)
        if (calls_share_function(call, &path.calls[i]))
            return true;
    return false;
}

/* A wait that goes back into the loop takes whatever work there is. */
static bool reenters_loop(const struct latch_paths *paths, size_t loop)
{
    size_t task = call_paths_shared(paths->submit, paths->wait);
    return is_on_path(&paths->wait.calls[loop], paths->wait, task, SIZE_MAX);
}

/* Whether the function that submitted went straight to a wait of general use, like a semaphore's or
 * a future's, through no code that could know of the pool. */
static bool waits_plainly(const struct latch_paths *paths, size_t loop, enum event event)
{
    size_t shared = call_paths_shared(paths->submit, paths->wait);
    const struct path_call *task = &paths->wait.calls[shared - 1], *pool = &paths->wait.calls[loop];
    for (size_t i = shared; i < paths->wait.length; i++) {
        const struct path_call *call = &paths->wait.calls[i];
        /* A pool's library may bring a semaphore of its own, which goes straight to the kernel. */
        bool is_primitive = event == EVENT_FUTEX_WAIT && i == shared && i + 2 >= paths->wait.length;
        bool is_pool_code = calls_share_module(call, task)
                                ? is_on_path(call, paths->idle, loop, SIZE_MAX)
                                : calls_share_module(call, pool) && !is_primitive;
        if (call->has_user_code || is_pool_code)
            return false;
    }
    return task->has_user_code;
}

/* The library has dropped a latch whose waiter gave back what it got. But some locks put each
 * thread to sleep on a futex of its own, and that looks just like the wait for a result. */
static bool may_be_a_lock(const struct latch *latch)
{
    return latch->woke_one && !latch->pool.key && !latch->is_library_submit;
}

const struct short_wait *recent_wait_at(const struct thread_record *recorded,
                                        struct wait_place like)
{
    FOR_EACH(wait, recorded->slot.recent_waits, SLOT_RECENT_WAITS)
        if (like.place && wait->place == shorten_wait(like).place)
            return wait;
    return NULL;
}

static bool waiter_has_idled(const struct hazard_candidate *candidate)
{
    const struct latch *latch = candidate->latch;
    return candidate->stacks[MOMENT_WAITER_IDLE] &&
           latch->waiter_idle.place == latch->spare_idle.place;
}

bool candidate_shares_queue(const struct hazard_candidate *candidate)
{
    const struct latch *latch = candidate->latch;
    if (waiter_has_idled(candidate))
        return latch->waiter_idle.object == latch->spare_idle.object;
    /* It may have gone idle since the latch was closed. */
    const struct short_wait *idle =
        candidate->waiter ? recent_wait_at(candidate->waiter, latch->spare_idle) : NULL;
    return idle ? idle->object == shorten_wait(latch->spare_idle).object : latch->shares_queue;
}

/* Then the object is a pool's, and not one worker's own. */
static bool others_idle_on(const struct hazard_candidate *candidate, struct wait_place idle,
                           const struct thread_record *owner)
{
    const struct thread_record *other;
    DL_FOREACH(candidate->records->threads, other) {
        const struct short_wait *wait = recent_wait_at(other, idle);
        if (owner && other != owner && other->alive && wait &&
            wait->object == shorten_wait(idle).object)
            return true;
    }
    return false;
}

static bool are_of_one_pool(const struct hazard_candidate *candidate,
                            const struct latch_paths *paths, size_t loop)
{
    struct target *target = candidate->look->target;
    const struct latch *latch = candidate->latch;
    /* All of oneTBB's arenas have the same workers. */
    if (latch->is_library_submit)
        return latch->library_pool || memory_is_in(target, latch->routine, "libtbb*");
    if (candidate_shares_queue(candidate))
        return true;
    if (waiter_has_idled(candidate)) {
        if (others_idle_on(candidate, latch->waiter_idle, candidate->waiter))
            return false;
        size_t task = call_paths_shared(paths->submit, paths->wait) - 1;
        return latch->stacks[MOMENT_SPARE_IDLE].tid == latch->spare_tid &&
               idle_calls_share_object(target, latch, paths->idle.calls[loop].frame,
                                       paths->submit.calls[task].frame);
    }
    /* The waiter never got to idle. Threads that were given the same argument have one queue. */
    const struct thread_record *waiter = candidate->waiter, *spare = candidate->spare;
    return waiter && spare && waiter->slot.argument == spare->slot.argument &&
           !recent_wait_at(waiter, latch->spare_idle);
}

bool candidate_waited_for_task(const struct hazard_candidate *candidate)
{
    struct latch_paths paths = paths_of(candidate);
    return !spare_was_a_peer(&paths) &&
           (candidate->latch->blocked_first || !may_be_a_lock(candidate->latch));
}

const struct frame *candidate_waited_for_own_pool(const struct hazard_candidate *candidate)
{
    const struct latch *latch = candidate->latch;
    struct latch_paths paths = paths_of(candidate);
    ssize_t loop = latch->is_library_submit ? find_library_loop(&paths) : find_loop(&paths);
    if (loop < 0 || !is_users_task(&paths, loop) || spare_was_a_peer(&paths) ||
        reenters_loop(&paths, loop) || !are_of_one_pool(candidate, &paths, loop))
        return NULL;
    /* A new thread may report that it has started, or be handed the task outright. */
    if (latch->started_thread && (call_paths_shared(paths.result, paths.wait) <= (size_t)loop ||
                                  !call_paths_leave_alike(paths.result, paths.wait, loop)))
        return NULL;
    /* Where workers steal, one that was awake may have taken the task before the spare woke. */
    bool was_left_queued = latch->blocked_first && !latch->started_thread &&
                           (latch->spare_was_alone || candidate_shares_queue(candidate));
    /* An event loop reads its eventfd in the same way, whichever library it is from. */
    bool is_plain = (latch->event == EVENT_READ || waits_plainly(&paths, loop, latch->event)) &&
                    !may_be_a_lock(latch);
    return was_left_queued || (is_plain && !waiter_may_help(candidate))
               ? paths.wait.calls[loop].frame
               : NULL;
}
