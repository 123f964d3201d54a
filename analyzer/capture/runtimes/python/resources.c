#include "capture/runtimes/python/resources.h"

#include "base/hash.h"
#include "capture/runtimes/python/coroutines.h"
#include "capture/runtimes/python/locks.h"
#include "capture/runtimes/python/work.h"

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

/* What leads from a variable to a loan: a Session has its connections in a dict of tuples, and a
 * Connection or a cursor wraps the pool's own. */
static const char *const WRAPPED[] = {"_transaction", "_connections", "_dbapi_connection",
                                      "connection", "_conn"};
enum { WRAPPERS_LIMIT = 8, ITEMS_LIMIT = 8 };

struct loan_search {
    struct py_heap *heap;
    const char *link;
    py_ref pool;
    struct id_table loans; /* all that were found */
};

static bool find_loans(struct loan_search *search, py_ref object, int wrappers_left)
{
    struct py_heap *heap = search->heap;
    if (!object || !wrappers_left)
        return false;
    if (py_attribute(heap, object, search->link) == search->pool)
        return ID_TABLE_GET(&search->loans, object, bool);
    bool found = false;
    FOR_EACH(name, WRAPPED, COUNT_OF(WRAPPED))
        found |= find_loans(search, py_attribute(heap, object, *name), wrappers_left - 1);
    struct py_items parts =
        py_is(heap, object, "tuple") ? py_items(heap, object) : py_dict_values(heap, object);
    /* A larger container holds data, and not arguments or the parts of a session. */
    for (size_t i = 0; parts.count <= ITEMS_LIMIT && i < parts.count; i++)
        found |= find_loans(search, py_item(heap, parts, i), wrappers_left - 1);
    return found;
}

static bool has_loans(struct loan_search *search, const struct py_frame *frames)
{
    bool found = false;
    const struct py_frame *frame;
    LL_FOREACH2(frames, frame, outer) {
        struct py_items locals = py_slots(search->heap, frame, PY_LOCALS);
        for (size_t i = 0; !frame->code->in_stdlib && i < locals.count; i++)
            found |= find_loans(search, py_slot_item(search->heap, locals, i), WRAPPERS_LIMIT);
    }
    return found;
}

/* Returns how many loans the threads have between them. */
static int add_borrowers(struct py_process *process, struct loan_search search,
                         struct resource *resource)
{
    ID_TABLE_FOR_EACH(struct py_thread, thread, &process->threads)
        if ((thread->loop.kind == PY_NO_LOOP || thread->loop.in_task) &&
            has_loans(&search, py_thread_frames(process, thread)))
            view_add_holder(process->view, resource, thread->facts->thread);
    int count = (int)id_table_count(&search.loans);
    id_table_clear(&search.loans, NULL);
    return count;
}

/* A request of FastAPI's keeps its session while it waits for a thread to take its next step. */
static bool is_lent_to_queue(struct py_process *process, struct loan_search search,
                             const struct work_queue *queue)
{
    enum { TASKS_SEARCHED = 32 };
    struct queued_task tasks[TASKS_SEARCHED];
    size_t count = py_list_work(process, queue, tasks, TASKS_SEARCHED, false);
    bool found = false;
    for (size_t i = 0; !found && i < count; i++)
        found = has_loans(&search, py_task_frames(&process->reader, tasks[i].address));
    id_table_clear(&search.loans, NULL);
    return found;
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

static struct resource *describe(struct py_search *search, const struct python_lender *lender,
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
    struct loan_search loan_search = {search->heap, lender->link, object, {0}};
    int loans = lender->link ? add_borrowers(search->process, loan_search, resource)
                             : add_threads_in_blocks(search, object, resource);
    resource->all_holders_known = resource->size && loans >= resource->size;
    if (loans)
        resource->inferred_from = lender->link
                                      ? "the holders have a connection among their variables"
                                      : "the holders are inside a `with` block on the semaphore";
    return resource;
}

static void wait_for_loan(struct py_search *search, const struct py_thread *waiter,
                          const struct python_lender *lender, py_ref object)
{
    struct wait *wait = &waiter->facts->thread->wait;
    wait->kind = WAIT_SEMAPHORE;
    if (lender->link)
        wait->detail = wait->advice = NULL; /* they are of the pool's own inner wait */

    /* All of the workers share one answer, since it takes thousands of reads. */
    bool is_helper = lender->link && waiter->loop.kind == PY_HELPER && waiter->queue->pool;
    uint64_t key = is_helper ? hash_number(object, waiter->queue->address) : 0;
    bool *lent_to_queue = id_table_find(&search->lent_to_queues, key);
    if (!lent_to_queue) {
        lent_to_queue = ID_TABLE_GET(&search->lent_to_queues, key, bool);
        *lent_to_queue =
            is_helper &&
            is_lent_to_queue(search->process,
                             (struct loan_search){search->heap, lender->link, object, {0}},
                             waiter->queue);
    }
    if (!*lent_to_queue) {
        wait->resource = describe(search, lender, object);
        return;
    }
    wait->detail = "a connection that a queued request holds";
    wait->advice = "open and close the session within this function, not in a dependency";
    wait->need = need_new(search->snapshot, NEED_ANY);
    need_add_part(wait->need, need_pool(search->snapshot, waiter->queue->pool, NULL));
    /* Other holders may yet give one back. */
    need_add_part(wait->need, need_new(search->snapshot, NEED_OUTSIDE));
}

bool py_follow_borrowing(struct py_search *search, const struct py_thread *waiter,
                         const struct py_frame *frame)
{
    FOR_EACH(lender, LENDERS, COUNT_OF(LENDERS)) {
        if (py_frame_runs(frame, lender->file, lender->method)) {
            wait_for_loan(search, waiter, lender, py_local(search->heap, frame, "self"));
            return true;
        }
    }
    return false;
}
