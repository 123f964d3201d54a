/* Makes pools of families of threads. */
#include "base/macros.h"
#include "pools/native/groups/idleness.h"
#include "pools/native/groups/kinship.h"
#include "pools/native/groups/naming.h"
#include "pools/native/groups/queues.h"
#include "pools/native/native.h"
#include "pools/native/words.h"
#include "threads/syscalls.h"

#include <stdlib.h>

struct family {
    struct relative *relatives;
    size_t size;
    const struct relative *model; /* one with a stack, in a task if any is */
    bool named_as_pool;
    uint64_t *subjects; /* of their waits, sorted */
    struct extent objects[CLUES];
    size_t object_count;
};

/* The last answer of idleness_of(): thousands of threads tend to wait alike. */
struct judgement {
    const struct anatomy *anatomy;
    struct circumstances circumstances;
    enum idleness idleness;
};

static void *open_groups(struct look_context *look)
{
    return roster_open(look);
}

/* A condition variable alternates between two adjacent futexes. */
static uint64_t subject_of(const struct wait *wait)
{
    return wait->object ? wait->object & ~(sizeof(uint64_t) - 1) : (uint64_t)wait->fd + 1;
}

static int compare_subjects(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static bool is_shared(const struct family *family, const struct wait *wait)
{
    uint64_t subject = subject_of(wait);
    const uint64_t *first = family->subjects, *last = first + family->size - 1;
    const uint64_t *found =
        bsearch(&subject, first, family->size, sizeof subject, compare_subjects);
    return subject &&
           ((found > first && found[-1] == subject) || (found < last && found[1] == subject));
}

static bool is_at_home(const struct family *family, const struct wait *wait)
{
    FOR_EACH(object, family->objects, family->object_count)
        if (wait->object >= object->start && wait->object < object->end)
            return true;
    return false;
}

static enum channel channel_of(struct target *target, const struct thread *thread)
{
    enum wait_kind kind = thread->wait.kind;
    int fds[FEW_DESCRIPTORS];
    if (kind != WAIT_READ && kind != WAIT_POLL)
        return kind == WAIT_ACCEPT ? CHANNEL_EVENTS : CHANNEL_NONE;
    size_t count = syscall_descriptors(target, thread, fds);
    enum channel channel = count || kind == WAIT_READ ? CHANNEL_LOCAL : CHANNEL_EVENTS;
    FOR_EACH(fd, fds, count) {
        struct descriptor descriptor;
        /* A core file does not say what a descriptor was. */
        if (!target_describe_fd(target, *fd, &descriptor))
            return syscall_is_epoll(thread) ? CHANNEL_EVENTS : CHANNEL_CONNECTION;
        if (descriptor.kind == DESCRIPTOR_EPOLL || descriptor.kind == DESCRIPTOR_LISTENER)
            return CHANNEL_EVENTS;
        if (descriptor.kind == DESCRIPTOR_SOCKET)
            channel = CHANNEL_CONNECTION;
    }
    return channel;
}

static enum idleness judge(struct look_context *look, const struct family *family,
                           const struct relative *relative, struct judgement *last)
{
    const struct wait *wait = &relative->thread->wait;
    if (!relative->anatomy)
        return IDLENESS_BLOCKED;
    struct circumstances now = {wait->kind,
                                channel_of(look->target, relative->thread),
                                is_shared(family, wait),
                                is_at_home(family, wait),
                                family->model->anatomy->task != NULL,
                                family->named_as_pool};
    if (last->anatomy != relative->anatomy || last->circumstances.wait != now.wait ||
        last->circumstances.channel != now.channel || last->circumstances.shared != now.shared ||
        last->circumstances.at_home != now.at_home)
        *last = (struct judgement){relative->anatomy, now, idleness_of(relative->anatomy, now)};
    return last->idleness;
}

/* Every thread waits for another, with no timeout: nobody is left to bring an idle pool work. */
static bool is_at_standstill(const struct snapshot *snapshot)
{
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count)
        if (!thread->wait.object || thread->wait.expires)
            return false;
    return true;
}

static void meet(struct look_context *look, struct family *family)
{
    family->subjects = ARENA_ARRAY(&look->snapshot->arena, uint64_t, family->size);
    for (size_t i = 0; i < family->size; i++) {
        const struct relative *relative = &family->relatives[i];
        family->subjects[i] = subject_of(&relative->thread->wait);
        if (!relative->anatomy)
            continue;
        family->named_as_pool |= relative->anatomy->named_as_pool;
        /* The main thread has neither the name nor the birth of a worker. */
        if (!family->model || !!relative->anatomy->task > !!family->model->anatomy->task ||
            (family->model->thread->tid == look->snapshot->pid && relative->anatomy->task))
            family->model = relative;
    }
    qsort(family->subjects, family->size, sizeof *family->subjects, compare_subjects);
    family->named_as_pool |= name_has_words(
        naming_thread(look, family->relatives[family->size - 1].thread), "worker|pool");
}

/* Most lone threads are no pool, and wait for good reasons of their own. Programs that start them
 * through a wrapper, which looks like a loop that runs a task, tend to name them too. */
static bool is_lone_worker(struct look_context *look, const struct family *family, bool standstill)
{
    const struct anatomy *anatomy = family->model->anatomy;
    enum wait_kind kind = family->model->thread->wait.kind;
    if (!family->named_as_pool)
        return anatomy->runs_user_task &&
               (standstill || kind == WAIT_RESULT || !naming_thread(look, family->model->thread));
    return anatomy->runs_user_task || standstill || kind == WAIT_RESULT || kind == WAIT_LOCK ||
           own_name_has_words(anatomy->loop->function, "worker");
}

static bool is_all_in_tasks(const struct family *family)
{
    FOR_EACH(relative, family->relatives, family->size)
        if (relative->thread->activity == ACTIVITY_IDLE ||
            (relative->anatomy && !relative->anatomy->task))
            return false;
    return true;
}

/* A thread that runs has no stack to tell by. The main one may serve any pool, and any thread may
 * serve Asio. */
static bool may_have_unseen_worker(const struct snapshot *snapshot, bool is_asio)
{
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count)
        if (!thread->pool && thread->wait.kind == WAIT_NONE &&
            (is_asio || thread->tid == snapshot->pid))
            return true;
    return false;
}

/* A queue that seems empty stays unknown: the pool may have another that cannot be recognised. */
static void read_backlog(struct roster *roster, struct look_context *look,
                         const struct family *family, struct pool *pool)
{
    const struct relative *model = family->model;
    uint64_t scheduler =
        containers_find_scheduler(look->target, model->thread, model->member->birth.self);
    struct backlog backlog;
    bool found = scheduler && containers_read_scheduler(look->target, scheduler, &backlog);
    for (size_t i = 0; i < family->object_count && !found && !scheduler; i++)
        found = containers_read(look->target, family->objects[i], pool->worker_count, &backlog);
    if (!found)
        return;
    pool->tentative |= may_have_unseen_worker(look->snapshot, scheduler != 0);
    backlog_apply(&backlog, roster, look, pool);
}

/* The object may hold a second queue, which another thread empties. So the wait leads back to the
 * pool only if its own queue is known to hold tasks, or if there is no such thread. */
static void note_full_queue(struct look_context *look, const struct family *family,
                            struct pool *pool, bool standstill)
{
    FOR_EACH(relative, family->relatives, family->size) {
        struct wait *wait = &relative->thread->wait;
        if (wait->need || (wait->kind != WAIT_CONDVAR && wait->kind != WAIT_SEMAPHORE) ||
            !relative->anatomy || !is_at_home(family, wait) ||
            !anatomy_is_giving(relative->anatomy))
            continue;
        wait->kind = WAIT_ROOM;
        if (pool->queued > 0 || standstill)
            wait->need = need_pool(look->snapshot, pool,
                                   "the workers wait to add to a queue in their own pool");
    }
}

static void add_pool(struct roster *roster, struct look_context *look, const struct family *family,
                     bool standstill)
{
    const struct relative *model = family->model;
    struct pool *pool = snapshot_add_pool(look->snapshot, model->family,
                                          naming_pool(look, model->thread, model->anatomy));
    pool->library = naming_library(model->anatomy);

    struct judgement last = {0};
    bool guessed = false;
    FOR_EACH(relative, family->relatives, family->size) {
        struct thread *thread = relative->thread;
        enum activity activity = ACTIVITY_RUNNING;
        if (thread->wait.kind != WAIT_NONE) {
            enum idleness idleness = judge(look, family, relative, &last);
            bool idle = idleness == IDLENESS_IDLE || (idleness == IDLENESS_LIKELY && !standstill);
            if (idle)
                activity = ACTIVITY_IDLE;
            else if (!motion_is_steady(&relative->member->motion))
                activity = ACTIVITY_BLOCKED;
            guessed |= idleness == IDLENESS_LIKELY && idle &&
                       !relative->anatomy->caller->function && !relative->anatomy->caller->library;
        }
        pool_add_worker(pool, thread, activity);
        pool->progress += relative->member->motion.moves;
    }
    queues_read(look, roster_ledger(roster, pool->id), pool);
    pool->tentative = !family->named_as_pool && !model->anatomy->task && pool->queued <= 0;
    if (pool->queued == QUEUE_UNKNOWN && is_all_in_tasks(family)) {
        read_backlog(roster, look, family, pool);
        note_full_queue(look, family, pool, standstill);
    }
    if (guessed)
        snapshot_add_caveat(look->snapshot,
                            "threads without symbols were taken for idle by the shape of their "
                            "stacks; --debug-dir would tell for sure",
                            false);
}

static void look_at_groups(void *state, struct look_context *look)
{
    struct roster *roster = state;
    size_t count, earlier_pools = look->snapshot->pool_count;
    roster_call(roster, look);
    struct relative *relatives = kinship_sort(roster, look, &count);
    bool standstill = is_at_standstill(look->snapshot);
    for (size_t first = 0, size; first < count; first += size) {
        size = kinship_family_size(&relatives[first], count - first);
        if (!relatives[first].family)
            continue;
        struct family family = {.relatives = &relatives[first], .size = size};
        meet(look, &family);
        if (!family.model || (size == 1 && !is_lone_worker(look, &family, standstill)))
            continue;
        family.object_count =
            kinship_objects(look->target, family.relatives, size, relatives, count, family.objects);
        add_pool(roster, look, &family, standstill);
    }
    naming_tell_apart(look->snapshot, earlier_pools);
}

const struct pool_source grouped_source = {open_groups, look_at_groups, roster_close};
