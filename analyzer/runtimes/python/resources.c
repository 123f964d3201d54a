#include "runtimes/python/resources.h"

#include "base/hash.h"
#include "runtimes/python/locks.h"

#include <utlist.h>

enum { SIZE_PARTS = 2, PATH_LIMIT = 2 };

/* The methods in which a thread waits to borrow from their object. */
static const struct lender {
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

/* What leads from a variable to a loan: a Session has its connections in a dict of tuples, and a
 * Connection or a cursor wraps the pool's own. */
static const char *const WRAPPED[] = {"_transaction", "_connections", "_dbapi_connection",
                                      "connection", "_conn"};
enum { WRAPPERS_LIMIT = 6, ITEMS_LIMIT = 4 };

struct loan_search {
    struct py_search *search;
    const struct lender *lender;
    py_ref pool;
    struct resource *resource;
    struct thread *thread;
    struct id_table loans;
    int count;
};

static void find_loans(struct loan_search *found, py_ref object, int wrappers_left)
{
    struct py_heap *heap = found->search->heap;
    if (!object || !wrappers_left)
        return;
    if (py_attribute(heap, object, found->lender->link) == found->pool) {
        found->count += !id_table_find(&found->loans, object);
        ID_TABLE_GET(&found->loans, object, bool);
        view_add_holder(found->search->process->view, found->resource, found->thread);
        return;
    }
    FOR_EACH(name, WRAPPED, COUNT_OF(WRAPPED))
        find_loans(found, py_attribute(heap, object, *name), wrappers_left - 1);
    /* A variable's own containers may hold any amount of data. */
    struct py_items parts =
        py_is(heap, object, "tuple") ? py_items(heap, object) : py_dict_values(heap, object);
    for (size_t i = 0; wrappers_left < WRAPPERS_LIMIT && i < MIN(parts.count, ITEMS_LIMIT); i++)
        find_loans(found, py_item(heap, parts, i), wrappers_left - 1);
}

/* Returns how many loans the threads have between them. */
static int add_borrowers(struct loan_search found)
{
    struct py_process *process = found.search->process;
    struct py_heap *heap = found.search->heap;
    ID_TABLE_FOR_EACH(struct py_thread, thread, &process->threads) {
        found.thread = thread->facts->thread;
        if (thread->loop.kind != PY_NO_LOOP && !thread->loop.in_task)
            continue;
        const struct py_frame *frame;
        LL_FOREACH2(py_thread_frames(process, thread), frame, outer) {
            struct py_items locals = py_slots(heap, frame, PY_LOCALS);
            for (size_t i = 0; !frame->code->in_stdlib && i < locals.count; i++)
                find_loans(&found, py_slot_item(heap, locals, i), WRAPPERS_LIMIT);
        }
    }
    id_table_clear(&found.loans, NULL);
    return found.count;
}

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

static int size_of(struct py_heap *heap, const struct lender *lender, py_ref object)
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

static struct resource *describe(struct py_search *search, const struct lender *lender,
                                 py_ref object)
{
    bool is_new;
    struct resource *resource =
        view_resource(search->process->view, hash_text(object, lender->library), &is_new);
    if (!is_new)
        return resource;
    resource->name = lender->name;
    resource->library = lender->library;
    resource->stopgap = lender->stopgap;
    resource->size = size_of(search->heap, lender, object);
    int loans =
        lender->link
            ? add_borrowers((struct loan_search){search, lender, object, resource, NULL, {0}, 0})
            : add_threads_in_blocks(search, object, resource);
    resource->all_holders_known = resource->size && loans >= resource->size;
    if (loans)
        resource->inferred_from = lender->link
                                      ? "the holders have a connection among their variables"
                                      : "the holders are inside a `with` block on the semaphore";
    return resource;
}

struct resource *py_resource_in(struct py_search *search, const struct py_frame *frame)
{
    FOR_EACH(lender, LENDERS, COUNT_OF(LENDERS))
        if (py_frame_runs(frame, lender->file, lender->method))
            return describe(search, lender, py_local(search->heap, frame, "self"));
    return NULL;
}
