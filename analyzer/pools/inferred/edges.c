#include "pools/inferred/edges.h"

#include "pools/inferred/hints.h"
#include "threads/recorded_waits.h"
#include "threads/syscalls.h"

#include <unistd.h>

static const char SUBMITTED[] = "the waits began just after a submit to the pool";
static const char FULL[] = "each worker waits for room in the queue that it submits to";

struct suitor {
    const struct inference *inference;
    struct look_context *look;
    const struct thread_record *recorded;
    struct thread *thread;
};

void edges_note_feeders(const struct inference *inference, struct look_context *look)
{
    FOR_EACH(thread, look->snapshot->threads, look->snapshot->thread_count) {
        const struct thread_record *recorded =
            record_cache_find(inference->records, thread->inner_tid);
        const struct tally *submit = recorded ? thread_record_submit(recorded) : NULL,
                           *accept = NULL;
        if (submit)
            thread->feeds = inference_pool(inference, look->snapshot, tally_feeds(submit));
        for (size_t i = 0; recorded && i < recorded->tally_count; i++) {
            const struct tally *tally = &recorded->tallies[i];
            if (tally->event == EVENT_ACCEPT && (!accept || tally->site.last > accept->site.last))
                accept = tally;
        }
        thread->accepts_on = accept ? (int)accept->object : -1;
    }
}

static uint64_t inode_of(struct look_context *look, uint64_t fd)
{
    struct descriptor descriptor;
    bool is_pipe = target_describe_fd(look->target, (int)fd, &descriptor) &&
                   descriptor.kind == DESCRIPTOR_PIPE;
    return is_pipe ? descriptor.inode : 0;
}

/* Whether only this process can make the descriptor ready. A pipe's ends are numbered together. */
static bool is_internal(struct look_context *look, int fd)
{
    enum { NEARBY = 8 };
    struct descriptor descriptor;
    if (!target_describe_fd(look->target, fd, &descriptor))
        return false;
    for (int other = MAX(fd - NEARBY, STDERR_FILENO + 1);
         other <= fd + NEARBY && descriptor.kind == DESCRIPTOR_PIPE; other++)
        if (other != fd && inode_of(look, other) == descriptor.inode)
            return true;
    return descriptor.kind == DESCRIPTOR_EVENTFD || descriptor.kind == DESCRIPTOR_EPOLL;
}

/* A lock or a join has an owner, and a socket a peer; a sleep waits for nothing unless it polls. */
static bool may_await_task(struct look_context *look, const struct thread *thread)
{
    const struct wait *wait = &thread->wait;
    if (wait->kind == WAIT_SLEEP)
        return wait->repeats;
    if (!wait_is_io(wait->kind))
        return wait->kind != WAIT_NONE && wait->kind != WAIT_LOCK && wait->kind != WAIT_JOIN;
    int fds[FEW_DESCRIPTORS];
    size_t count = syscall_descriptors(look->target, thread, fds);
    FOR_EACH(fd, fds, count)
        if (!is_internal(look, *fd))
            return false;
    return count > 0;
}

/* Where tasks begin and end unseen, only a submit with no other wait after it can be trusted. */
static bool leads_to_wait(const struct suitor *suitor, const struct tally *submit)
{
    const struct thread_record *recorded = suitor->recorded;
    if (thread_record_task_began(recorded))
        return submit->site.last > thread_record_task_began(recorded);
    const struct tally *wait = suitor->thread->wait.repeats ? thread_record_last_wait(recorded)
                                                            : thread_record_wait(recorded);
    bool is_event_loop = !suitor->thread->pool && wait_is_io(suitor->thread->wait.kind);
    if (!wait || is_event_loop || (!suitor->thread->pool && suitor->thread->wait.expires))
        return false;
    FOR_EACH_TALLY(tally, recorded)
        if (is_wait(tally->event) && tally->event != EVENT_WRITE &&
            tally->site.last > submit->site.last && !same_place(tally, wait))
            return false;
    /* A loop that waits and then submits is not waiting for what it submitted. */
    return wait->site.first > submit->site.first;
}

/* Such a lock is a submit if the pool is known to wake only idle workers, or by its name. */
static bool is_silent_submit(const struct suitor *suitor, const struct tally *lock)
{
    const struct queue *queue = inference_queue(suitor->inference, lock->may_feed);
    if (!queue || suitor->thread->wait.kind == WAIT_SLEEP)
        return false;
    enum hint hint = hint_of_call(suitor->look, lock->caller);
    if (hint != HINT_NONE)
        return hint == HINT_SUBMITS;
    /* A source that reads the queue vouches for the library, and will show it empty if it is. */
    bool vouched = queue->foreign && !queue->muster.described && suitor->thread->pool &&
                   suitor->thread->pool->queued > 0;
    return vouched || (suitor->thread->wait.kind == WAIT_RESULT &&
                       (queue->muster.hushes || call_is_in_pool(suitor->look, lock->caller)));
}

static uint64_t queue_written_to(const struct suitor *suitor, const struct tally *write)
{
    for (const struct queue *queue = suitor->inference->queues; queue; queue = queue->hh.next) {
        const struct shared_object *resource = queue->muster.resource;
        uint64_t fd = UNTAGGED(resource->subject), inode;
        if (resource->event == EVENT_READ &&
            (fd == write->object || ((inode = inode_of(suitor->look, fd)) &&
                                     inode == inode_of(suitor->look, write->object))))
            return queue->id;
    }
    return 0;
}

static struct pool *pool_fed_by(const struct suitor *suitor, const struct tally *tally)
{
    bool may_submit = tally_feeds(tally) || tally->may_feed || tally->event == EVENT_WRITE;
    if (!may_submit || !leads_to_wait(suitor, tally))
        return NULL;
    uint64_t id =
        tally->event == EVENT_WRITE ? queue_written_to(suitor, tally) : tally_feeds(tally);
    if (!id && tally->may_feed && is_silent_submit(suitor, tally))
        id = tally->may_feed;
    return id ? inference_pool(suitor->inference, suitor->look->snapshot, id) : NULL;
}

/* Once the queue has been empty, the task is done or is with a worker that has taken one since. */
static struct need *need_submitted(const struct suitor *suitor, struct pool *pool,
                                   const struct tally *submit)
{
    struct snapshot *snapshot = suitor->look->snapshot;
    const struct queue *queue = inference_queue(suitor->inference, pool->id);
    bool taken = pool->queued == 0 || (queue && queue->emptied > submit->glance);
    if (!taken && pool_is_all_blocked(pool))
        return need_pool(snapshot, pool, SUBMITTED);
    struct need *any = need_new(snapshot, NEED_ANY);
    any->inferred_from = SUBMITTED;
    for (struct thread *worker = pool->workers; worker; worker = worker->next) {
        const struct thread_record *recorded =
            record_cache_find(suitor->inference->records, worker->inner_tid);
        bool is_older = taken && queue && recorded && recorded->task_glance + 1 < submit->glance;
        if (worker->activity == ACTIVITY_IDLE || worker == suitor->thread || is_older)
            continue;
        struct need *part = need_thread(snapshot, worker, NULL);
        part->pool = pool;
        need_add_part(any, part);
    }
    return any->parts ? any : NULL;
}

/* It waits with the queue's mutex, at a submit or for what the takers signal. */
static struct pool *pool_found_full(const struct suitor *suitor)
{
    const struct tally *lock = thread_record_wait_lock(suitor->recorded);
    for (const struct queue *queue = suitor->inference->queues; lock && queue;
         queue = queue->hh.next) {
        const struct shared_object *resource = queue->muster.resource;
        if (resource->subject == lock->site.subject && resource->takers->rings &&
            resource->takers->rings == lock->site.waited)
            return inference_pool(suitor->inference, suitor->look->snapshot, queue->id);
    }
    return NULL;
}

static void add_edges(const struct suitor *suitor)
{
    enum { MOST_POOLS = 8 };
    struct snapshot *snapshot = suitor->look->snapshot;
    struct wait *wait = &suitor->thread->wait;
    struct pool *full = pool_found_full(suitor), *pools[MOST_POOLS];
    if (full) {
        wait->kind = WAIT_ROOM;
        wait->need = need_pool(snapshot, full, FULL);
        return;
    }

    struct need *any = need_new(snapshot, NEED_ANY);
    size_t count = 0;
    FOR_EACH_TALLY(tally, suitor->recorded) {
        struct pool *pool = count < MOST_POOLS ? pool_fed_by(suitor, tally) : NULL;
        FOR_EACH(known, pools, count)
            pool = *known == pool ? NULL : pool;
        struct need *need = pool ? need_submitted(suitor, pool, tally) : NULL;
        if (need) {
            pools[count++] = pool;
            need_add_part(any, need);
        }
    }
    wait->need = count > 1 ? any : any->parts;
}

void edges_add(const struct inference *inference, struct look_context *look)
{
    FOR_EACH(thread, look->snapshot->threads, look->snapshot->thread_count) {
        const struct thread_record *recorded =
            record_cache_find(inference->records, thread->inner_tid);
        if (recorded && !thread->wait.need && !thread->managed &&
            (!thread->pool || thread->activity == ACTIVITY_BLOCKED) && may_await_task(look, thread))
            add_edges(&(struct suitor){inference, look, recorded, thread});
    }
}
