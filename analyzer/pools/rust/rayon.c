/* rayon's pools. A thread-local points to the WorkerThread on each worker's stack, which holds the
 * pool's Registry and the worker's own deque. None of this needs symbols. */
#include "base/hash.h"
#include "base/macros.h"
#include "pools/rust/crew.h"

enum {
    CACHE_LINE = 128, /* all that is followed here is CachePadded */
    WORKER_WORDS = 48,
    REGISTRY_WORDS = 96,
    THREAD_INFO_WORDS = 8,
    THREADS_LIMIT = 1 << 16,
    JOBS_LIMIT = 1 << 30,

    /* In words from the start of the Arc. The most aligned fields come first. */
    INJECTOR_HEAD = 16,
    INJECTOR_TAIL = 32,
    DEQUE_BUFFER = 16,
    DEQUE_FRONT = 32,
    DEQUE_BACK = 33,
};

static bool is_padded(uint64_t value)
{
    return memory_may_be_pointer(value) && value % CACHE_LINE == 0;
}

/* A Vec is a pointer, a capacity and a length, in any order. This is the smaller of the two. */
static uint64_t length_beside(struct words words, size_t pointer)
{
    uint64_t before = pointer > 0 ? words.at[pointer - 1] : 0;
    uint64_t after = pointer + 1 < words.count ? words.at[pointer + 1] : 0;
    uint64_t length = after && after <= THREADS_LIMIT ? after : before;
    return length <= THREADS_LIMIT ? length : 0;
}

struct buffer {
    uint64_t jobs, capacity;
};

/* A worker also takes from a deque of broadcasts, but it keeps a copy of only its own's buffer. */
static bool is_own_deque(struct look_context *look, uint64_t deque, struct words worker)
{
    uint64_t address;
    struct buffer buffer;
    return arc_count(look->target, deque) &&
           target_read(look->target, deque + DEQUE_BUFFER * sizeof address, &address,
                       sizeof address) &&
           target_read(look->target, address, &buffer, sizeof buffer) &&
           memory_may_be_pointer(buffer.jobs) && words_hold(worker, buffer.jobs);
}

/* A worker with nothing to do, also one inside join() or scope(), sleeps on its own line of a Vec
 * in the Registry. */
static bool may_be_beds(struct words registry, size_t index, uint64_t size)
{
    return is_padded(registry.at[index]) && length_beside(registry, index) == size;
}

/* The Registry's padding holds old stack words, so a length counts only if two Vecs agree on it. */
static bool has_beds_for(struct words registry, size_t other_vec, uint64_t size)
{
    for (size_t i = INJECTOR_TAIL; i < registry.count; i++)
        if (i != other_vec && may_be_beds(registry, i, size))
            return true;
    return false;
}

/* A Registry has a Vec of a record for each worker, and each record holds that worker's deque. */
static bool find_deque(struct look_context *look, struct rust_thread *thread, uint64_t candidate,
                       struct words worker)
{
    struct arena *arena = &look->snapshot->arena;
    struct words registry = words_read(look->target, arena, candidate, REGISTRY_WORDS);
    uint64_t references = arc_count(look->target, candidate);
    for (size_t i = INJECTOR_TAIL; i < registry.count; i++) {
        uint64_t size = length_beside(registry, i);
        if (!size || size > references || !memory_may_be_pointer(registry.at[i]) ||
            !has_beds_for(registry, i, size))
            continue;
        struct words records =
            words_read(look->target, arena, registry.at[i], size * THREAD_INFO_WORDS);
        FOR_EACH(deque, records.at, records.count) {
            if (is_padded(*deque) && *deque != candidate && words_hold(worker, *deque) &&
                is_own_deque(look, *deque, worker)) {
                thread->owner = candidate;
                thread->seat = *deque;
                thread->size = (int)size;
                return true;
            }
        }
    }
    return false;
}

static bool rayon_recognise(struct look_context *look, struct rust_thread *thread,
                            struct words locals)
{
    FOR_EACH(local, locals.at, locals.count) {
        if (!is_padded(*local) || !is_in_outer_frames(thread->block, *local))
            continue;
        /* The padding of the queue that comes first holds whatever was on the stack before. */
        struct words all = words_read(look->target, &look->snapshot->arena, *local, WORKER_WORDS);
        if (all.count < WORKER_WORDS)
            continue;
        enum { QUEUE_WORDS = 32, FIELD_WORDS = 10 };
        struct words fields = {all.at + QUEUE_WORDS, FIELD_WORDS};
        FOR_EACH(field, fields.at, fields.count)
            if (is_padded(*field) && find_deque(look, thread, *field, fields))
                return true;
    }
    return false;
}

static bool is_asleep(struct words registry, const struct rust_thread *worker)
{
    uint64_t futex = worker->memo.thread->wait.object;
    for (size_t i = INJECTOR_TAIL; futex && i < registry.count; i++)
        if (may_be_beds(registry, i, worker->size) &&
            futex - registry.at[i] < (uint64_t)worker->size * CACHE_LINE)
            return true;
    return false;
}

/* An index has a flag in its lowest bit, and skips one position in each block. */
static int64_t injected_jobs(struct words registry)
{
    enum { BLOCK = 64 };
    if (registry.count < REGISTRY_WORDS)
        return 0;
    uint64_t head = registry.at[INJECTOR_HEAD] >> 1, tail = registry.at[INJECTOR_TAIL] >> 1;
    return tail - head < JOBS_LIMIT ? (int64_t)(tail - head - (tail / BLOCK - head / BLOCK)) : 0;
}

struct deque {
    uint64_t buffer, front, back;
};

static struct deque read_deque(struct look_context *look, const struct rust_thread *worker)
{
    struct words words =
        words_read(look->target, &look->snapshot->arena, worker->seat, DEQUE_BACK + 1);
    if (words.count <= DEQUE_BACK || words.at[DEQUE_BACK] - words.at[DEQUE_FRONT] > JOBS_LIMIT)
        return (struct deque){0};
    return (struct deque){words.at[DEQUE_BUFFER], words.at[DEQUE_FRONT], words.at[DEQUE_BACK]};
}

/* The job that join() leaves for others to steal lives on the stack. A spawned one does not. */
static bool has_spawned(struct look_context *look, const struct rust_thread *worker,
                        struct deque deque)
{
    struct buffer buffer;
    uint64_t job[2], sp = worker->memo.thread->kernel.sp;
    if (deque.back == deque.front || !sp ||
        !target_read(look->target, deque.buffer, &buffer, sizeof buffer) ||
        !target_read(look->target,
                     buffer.jobs + ((deque.back - 1) & (buffer.capacity - 1)) * sizeof job, job,
                     sizeof job))
        return false;
    return job[0] - sp >= worker->block - sp && job[1] - sp >= worker->block - sp;
}

static void explain_stall(struct look_context *look, struct pool *pool, bool all_have_spawned)
{
    bool all_await = all_have_spawned;
    for (struct thread *worker = pool->workers; worker; worker = worker->next) {
        rust_explain_wait(look, worker);
        struct wait *wait = &worker->wait;
        wait->advice = "use rayon::join() or rayon::scope(), which run jobs while they wait, or "
                       "wait on a thread outside the pool";
        /* The memory of another version may have been misread. */
        if (stack_find(worker->stack, "rayon_core::sleep"))
            worker->activity = ACTIVITY_IDLE;
        all_await &=
            (wait->object || wait->repeats) && wait->kind != WAIT_ROOM && wait->kind != WAIT_LOCK;
    }
    for (struct thread *worker = pool->workers; worker && all_await; worker = worker->next)
        worker->wait.need = need_pool(
            look->snapshot, pool, "each worker spawned a job that is still queued, then blocked");
}

static void rayon_add_pools(struct look_context *look, struct rust_crew crew)
{
    const struct rust_thread *first = crew.members[0];
    struct words registry =
        words_read(look->target, &look->snapshot->arena, first->owner, REGISTRY_WORDS);
    struct pool *pool = rust_add_pool(look, first, "rayon", "rayon");
    pool->stopgap = "raise num_threads() or RAYON_NUM_THREADS";
    pool->must_not_block = true;
    pool->tentative = crew.count < (size_t)first->size;
    pool->queued = injected_jobs(registry);

    bool all_have_spawned = true, all_stand_still = true;
    FOR_EACH(member, crew.members, crew.count) {
        struct rust_thread *worker = *member;
        struct wait *wait = &worker->memo.thread->wait;
        if (is_asleep(registry, worker)) {
            worker->retries = false;
            rust_add_worker(pool, worker, ACTIVITY_IDLE);
            continue;
        }
        struct deque deque = read_deque(look, worker);
        uint64_t position = hash_number(hash_number(HASH_SEED, deque.front), deque.back);
        bool waits = wait->kind != WAIT_NONE, spawned = waits && has_spawned(look, worker, deque);
        /* Its newest job would be the next that it takes, so the task is still the same. */
        worker->retries =
            position == worker->position &&
            (waits ? spawned && wait->expires && (worker->memo.woke || worker->retries)
                   : worker->retries);
        worker->position = position;
        wait->repeats = worker->retries;
        pool->queued += (int64_t)(deque.back - deque.front);
        all_have_spawned &= spawned;
        all_stand_still &= !worker->memo.woke || worker->retries;
        rust_add_worker(pool, worker, waits ? ACTIVITY_BLOCKED : ACTIVITY_RUNNING);
    }
    /* One worker alone may as well have spawned its siblings as its children. */
    if (pool_is_all_blocked(pool) && (all_stand_still || look->thorough))
        explain_stall(look, pool, all_have_spawned && crew.count > 1);
}

const struct rust_library rayon_library = {rayon_recognise, rayon_add_pools, .reassigns = false};
