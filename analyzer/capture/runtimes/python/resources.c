#include "capture/runtimes/python/resources.h"

#include "base/hash.h"
#include "capture/runtimes/python/loans.h"
#include "capture/runtimes/python/locks.h"

#include <utlist.h>

enum { SIZE_PARTS = 2, PATH_LIMIT = 2 };

/* The methods in which a thread waits to borrow from their object. */
static const struct python_lender {
    const char *file, *method;
    const char *name, *library, *stopgap;
    const char *size[SIZE_PARTS][PATH_LIMIT]; /* the sum of these attributes of attributes */
    const char *link; /* the attribute by which a loan refers to its pool, until it is given back */
} LENDERS[] = {
    {"/threading.py",
     "Semaphore.acquire",
     "semaphore",
     "threading.Semaphore",
     "give the semaphore more permits",
     {{"_initial_value"}},
     NULL},
    {"/sqlalchemy/pool/impl.py",
     "QueuePool._do_get",
     "connection pool",
     "SQLAlchemy",
     "raise pool_size or max_overflow in create_engine()",
     {{"_pool", "maxsize"}, {"_max_overflow"}},
     "_pool"},
    {"/psycopg_pool/pool.py",
     "ConnectionPool.getconn",
     "connection pool",
     "psycopg",
     "raise the pool's max_size",
     {{"_max_size"}},
     "_pool"},
    {"/urllib3/connectionpool.py",
     "HTTPConnectionPool._get_conn",
     "connection pool",
     "urllib3",
     "raise maxsize, or pool_maxsize of the HTTPAdapter",
     {{"pool", "maxsize"}},
     NULL},
    {"/redis/connection.py",
     "BlockingConnectionPool.get_connection",
     "connection pool",
     "redis-py",
     "raise max_connections",
     {{"max_connections"}},
     NULL},
};

static int add_threads_in_blocks(struct py_search *search, py_ref object, struct resource *resource)
{
    int count = 0;
    const struct py_block *block;
    LL_FOREACH(py_blocks_on(search, object), block) {
        view_add_holder(search->process->view, resource, block->thread->facts->thread);
        count++;
    }
    return count;
}

static int size_of(struct py_heap *heap, const struct python_lender *lender, py_ref object)
{
    int size = 0;
    FOR_EACH(path, lender->size, SIZE_PARTS) {
        py_ref part = object;
        for (int i = 0; i < PATH_LIMIT && (*path)[i]; i++)
            part = py_attribute(heap, part, (*path)[i]);
        size += py_count(heap, part);
    }
    return size;
}

/* A resource of threads, until its holders have been sought. */
struct borrowed {
    const struct python_lender *lender;
    py_ref object;
    struct resource *resource;
};

static void wait_for_loan(struct py_search *search, const struct py_thread *waiter,
                          const struct python_lender *lender, py_ref object)
{
    struct borrowed *borrowed = ID_TABLE_GET(&search->borrowed, object, struct borrowed);
    if (!borrowed->resource) {
        struct resource *resource = snapshot_add_resource(
            search->snapshot, hash_text(object, lender->library), lender->name);
        resource->library = lender->library;
        resource->stopgap = lender->stopgap;
        resource->size = size_of(search->heap, lender, object);
        *borrowed = (struct borrowed){lender, object, resource};
    }
    struct wait *wait = &waiter->facts->thread->wait;
    wait->kind = WAIT_SEMAPHORE;
    wait->resource = borrowed->resource;
    if (lender->link)
        wait->detail = wait->advice = NULL; /* they are of the pool's own inner wait */
}

/* A request of FastAPI's keeps its session while it waits for a thread to take its next step. */
static void advise_helpers(struct py_process *process, const struct resource *resource)
{
    FOR_EACH(holder, resource->holders, resource->holder_count) {
        const struct need *need = (*holder)->wait.need;
        if ((*holder)->kind == THREAD_OF_KERNEL || !need || !need->pool)
            continue;
        ID_TABLE_FOR_EACH(struct py_thread, thread, &process->threads) {
            struct thread *helper = thread->facts->thread;
            if (helper->pool == need->pool && helper->wait.resource == resource)
                helper->wait.advice =
                    "open and close the session within this function, not in a dependency";
        }
    }
}

void py_find_borrowers(struct py_search *search)
{
    ID_TABLE_FOR_EACH(struct borrowed, borrowed, &search->borrowed) {
        struct resource *resource = borrowed->resource;
        if (borrowed->lender->link) {
            py_find_holders(search,
                            &(struct py_loans){{borrowed->object}, .link = borrowed->lender->link},
                            resource);
            advise_helpers(search->process, resource);
            continue;
        }
        int permits = add_threads_in_blocks(search, borrowed->object, resource);
        resource->all_holders_known = resource->size && permits >= resource->size;
        if (permits)
            resource->inferred_from = "the holders are inside a `with` block on the semaphore";
    }
}

bool py_follow_borrowing(struct py_search *search, const struct py_thread *waiter,
                         const struct py_frame *frame)
{
    FOR_EACH(lender, LENDERS, COUNT_OF(LENDERS)) {
        if (!py_frame_runs(frame, lender->file, lender->method))
            continue;
        /* A semaphore that nobody is seen to give back may be a signal. */
        py_ref object = py_self(search->heap, frame);
        if (!frame->code->in_stdlib || size_of(search->heap, lender, object) ||
            py_blocks_on(search, object) || py_gives_back(search->heap, frame))
            wait_for_loan(search, waiter, lender, object);
        return true;
    }
    return false;
}
