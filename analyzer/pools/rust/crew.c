#include "pools/rust/crew.h"

#include "base/hash.h"
#include "base/macros.h"
#include "pools/native/groups/naming.h"

struct pool *rust_add_pool(struct look_context *look, const struct rust_thread *member,
                           const char *name, const char *library)
{
    const char *own = naming_thread(look, member->memo.thread);
    if (own && strncmp(own, "tokio-r", strlen("tokio-r")) == 0)
        own = NULL;
    uint64_t id = hash_number(hash_text(HASH_SEED, library), member->owner);
    struct pool *pool = snapshot_add_pool(look->snapshot, id, own ? own : name);
    pool->library = library;
    pool->max_workers = member->size;
    return pool;
}

/* No count of tasks can be read, so a worker that has run counts as having got somewhere. */
void rust_add_worker(struct pool *pool, struct rust_thread *worker, enum activity activity)
{
    worker->steps += worker->memo.woke && !worker->retries;
    pool->progress += hash_number(HASH_SEED, worker->memo.tid) + worker->steps;
    pool_add_worker(pool, worker->memo.thread, activity);
}

/* Each has two fragments because generic arguments may come between them. */
static const struct call {
    const char *type, *function;
    enum wait_kind kind;
    const char *detail;
} calls[] = {
    {"", "block_on", WAIT_RESULT, "block_on()"},
    {"", "blocking_recv", WAIT_RESULT, "blocking_recv()"},
    {"", "blocking_send", WAIT_ROOM, "blocking_send()"},
    {"", "blocking_lock", WAIT_LOCK, "blocking_lock()"},
    {"std::sync::mp", "::recv", WAIT_CONDVAR, "recv()"},
    {"std::sync::mp", "::send", WAIT_ROOM, "send()"},
    {"crossbeam_channel", "::recv", WAIT_CONDVAR, "recv()"},
    {"crossbeam_channel", "::send", WAIT_ROOM, "send()"},
    {"Barrier", "::wait", WAIT_BARRIER, "Barrier::wait()"},
    {"Condvar", "::wait", WAIT_CONDVAR, "Condvar::wait()"},
    {"Mutex", "::lock", WAIT_LOCK, "Mutex::lock()"},
    {"RwLock", "_contended", WAIT_LOCK, "RwLock"},
    {"RawRwLock", "::lock", WAIT_LOCK, "RwLock"},
    {"std::", "::join", WAIT_JOIN, "JoinHandle::join()"},
    {"std::thread", "::sleep", WAIT_SLEEP, "thread::sleep()"},
    {"rayon_core", "in_worker_cold", WAIT_RESULT, "a call into rayon"},
    {"ThreadPool", "::join", WAIT_ALL, "ThreadPool::join()"},
};

/* The outermost of the library's calls below the user's code says the most. */
void rust_explain_wait(struct look_context *look, struct thread *worker)
{
    const struct stack *stack = look_stack(look, worker);
    if (!worker->wait.object && worker->wait.kind != WAIT_SLEEP)
        return;
    for (size_t i = 0; stack && i < stack->depth && stack->frames[i].library; i++) {
        const char *function = stack->frames[i].function;
        FOR_EACH(call, calls, COUNT_OF(calls)) {
            if (function && strstr(function, call->type) && strstr(function, call->function)) {
                worker->wait.kind = call->kind;
                worker->wait.detail = call->detail;
                break;
            }
        }
    }
}

struct words rust_stack_words(struct look_context *look, const struct rust_thread *thread)
{
    enum { WORDS_LIMIT = 4096 };
    uint64_t sp = thread->memo.thread->kernel.sp & ~(uint64_t)(sizeof(uint64_t) - 1);
    size_t count = sp && sp < thread->block ? (thread->block - sp) / sizeof(uint64_t) : 0;
    return words_read(look->target, &look->snapshot->arena, sp, MIN(count, WORDS_LIMIT));
}
