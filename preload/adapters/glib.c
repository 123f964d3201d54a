/* GThreadPool, and with it GTask. Its limit and its count of tasks are told to the record.
 *
 * Only the pool's function is replaced. Task data and user data pass untouched, so sort functions
 * and g_thread_pool_move_to_front() work as before. */
#include "adapters/adapter.h"
#include "hooks/process.h"
#include "hooks/squeeze.h"
#include "record/described.h"

typedef void task_function(void *data, void *user_data);

/* GLib tells a task nothing of its pool, so each pool gets a function of its own. A thunk stays
 * with one real function for good, since tasks may still run after their pool is freed. */
static struct thunk {
    task_function *function;
    uintptr_t pool;      /* 0 while it is free */
    uint64_t freed_born; /* the pool's birth, if it was freed with tasks still to run; else 0 */
} thunks[256];

enum { THUNKS = sizeof thunks / sizeof *thunks, POOL_TO_COME = 1 };

static __attribute__((noinline)) void run_task(void *data, void *user_data, int thunk)
{
    note_task_started(thunks[thunk].pool, 0);
    thunks[thunk].function(data, user_data);
    note_task_returned();
}

// clang-format off
#define SIXTEEN(X, high)                                                                      \
    X(high##0) X(high##1) X(high##2) X(high##3) X(high##4) X(high##5) X(high##6) X(high##7)   \
    X(high##8) X(high##9) X(high##a) X(high##b) X(high##c) X(high##d) X(high##e) X(high##f)
#define EACH_THUNK(X)                                                                         \
    SIXTEEN(X, 0x0) SIXTEEN(X, 0x1) SIXTEEN(X, 0x2) SIXTEEN(X, 0x3) SIXTEEN(X, 0x4)           \
    SIXTEEN(X, 0x5) SIXTEEN(X, 0x6) SIXTEEN(X, 0x7) SIXTEEN(X, 0x8) SIXTEEN(X, 0x9)           \
    SIXTEEN(X, 0xa) SIXTEEN(X, 0xb) SIXTEEN(X, 0xc) SIXTEEN(X, 0xd) SIXTEEN(X, 0xe)           \
    SIXTEEN(X, 0xf)
#define DEFINE_THUNK(n) \
    static void thunk_##n(void *data, void *user_data) { run_task(data, user_data, n); }
#define LIST_THUNK(n) thunk_##n,
EACH_THUNK(DEFINE_THUNK)
static task_function *const thunk_code[THUNKS] = {EACH_THUNK(LIST_THUNK)};
// clang-format on

static void retire(struct thunk *thunk, uintptr_t pool, uint64_t born)
{
    if (pool_birth(pool) == born)
        note_pool_destroyed(pool);
    if (thunk)
        STORE(thunk->pool, 0);
}

/* Until then, the old pool's tasks would be counted as the next one's. */
static void retire_if_drained(struct thunk *thunk)
{
    uint64_t born = LOAD(thunk->freed_born);
    if (born && (pool_birth(thunk->pool) != born || !pool_has_backlog(thunk->pool)) &&
        CLAIM(thunk->freed_born, born, 0))
        retire(thunk, thunk->pool, born);
}

/* -1 leaves the pool as it is, for the analyzer to read from outside. */
static int claim_thunk(task_function *function)
{
    if (!function || !begin_watching())
        return -1;
    for (int i = 0; i < THUNKS; i++) {
        if (function == thunk_code[i])
            return -1; /* one of GLib's constructors calls the other */
        retire_if_drained(&thunks[i]);
        CLAIM(thunks[i].function, NULL, function);
        if (thunks[i].function == function && CLAIM(thunks[i].pool, 0, POOL_TO_COME))
            return i;
    }
    return -1;
}

static int worker_limit(int max_threads)
{
    return max_threads < 0 ? WORKERS_UNLIMITED : max_threads;
}

static void *describe(void *pool, int thunk, int max_threads, uintptr_t created_at)
{
    if (thunk < 0)
        return pool;
    STORE(thunks[thunk].pool, (uintptr_t)pool);
    if (pool)
        note_pool_created((uintptr_t)pool,
                          (struct pool_facts){LIBRARY_GLIB, NULL, worker_limit(max_threads),
                                              created_at, (uintptr_t)thunks[thunk].function});
    return pool;
}

ADAPTER(void *, g_thread_pool_new,
        (task_function * function, void *user_data, int max_threads, int exclusive, void *error))
{
    __auto_type real = ADAPTED(g_thread_pool_new);
    if (!real)
        return NULL;
    int thunk = claim_thunk(function);
    void *pool = real(thunk < 0 ? function : thunk_code[thunk], user_data, squeezed(max_threads),
                      exclusive, error);
    return describe(pool, thunk, squeezed(max_threads), CALLER());
}

ADAPTER(void *, g_thread_pool_new_full,
        (task_function * function, void *user_data, void (*free_item)(void *), int max_threads,
         int exclusive, void *error))
{
    __auto_type real = ADAPTED(g_thread_pool_new_full);
    if (!real)
        return NULL;
    int thunk = claim_thunk(function);
    void *pool = real(thunk < 0 ? function : thunk_code[thunk], user_data, free_item,
                      squeezed(max_threads), exclusive, error);
    return describe(pool, thunk, squeezed(max_threads), CALLER());
}

ADAPTER(int, g_thread_pool_push, (void *pool, void *data, void *error))
{
    __auto_type real = ADAPTED(g_thread_pool_push);
    if (!real)
        return false;
    note_submit((uintptr_t)pool, FRAME());
    note_task_queued((uintptr_t)pool, 0);
    return real(pool, data, error);
}

ADAPTER(int, g_thread_pool_set_max_threads, (void *pool, int max_threads, void *error))
{
    __auto_type real = ADAPTED(g_thread_pool_set_max_threads);
    if (!real)
        return false;
    note_pool_resized((uintptr_t)pool, worker_limit(squeezed(max_threads)));
    return real(pool, squeezed(max_threads), error);
}

ADAPTER(void, g_thread_pool_free, (void *pool, int immediate, int wait))
{
    __auto_type real = ADAPTED(g_thread_pool_free);
    if (!real)
        return;
    /* Once freed, the address may at once be another pool's. */
    uint64_t born = pool_birth((uintptr_t)pool);
    struct thunk *thunk = NULL;
    for (struct thunk *each = thunks; pool && each < thunks + THUNKS; each++)
        if (each->pool == (uintptr_t)pool && !each->freed_born)
            thunk = each;
    if (immediate)
        note_pool_emptied((uintptr_t)pool);

    note_await_begin((struct await){.count = 1, .tasks = (uintptr_t)pool, .drains = true});
    real(pool, immediate, wait);
    note_await_end(true, FRAME());

    if (thunk && born && pool_birth((uintptr_t)pool) == born && pool_has_backlog((uintptr_t)pool))
        STORE(thunk->freed_born, born);
    else
        retire(thunk, (uintptr_t)pool, born);
}
