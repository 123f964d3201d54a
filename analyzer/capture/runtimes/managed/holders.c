/* A thread has borrowed a connection if it can reach it, from its variables, through objects that
 * no other thread reaches. All threads are searched together, a step at a time, so that what they
 * share, the pool included, is soon met twice and is followed no further. */
#include "capture/runtimes/managed/holders.h"

#include "base/id_table.h"

#include <utlist.h>

enum {
    MAX_STEPS = 9,              /* an ORM's transaction is seven references from its connection */
    MAX_CROWDED_THREADS = 1024, /* more than most servers have platform threads */
    MAX_OBJECTS = 50000,        /* about 50 ms; beyond that, the holders are unknown */
};

struct visited {
    uint64_t object;
    struct thread *thread; /* NULL if several reach it */
    int steps;
    bool is_loan;
};

struct holder_search {
    const struct object_graph *graph;
    struct id_table visited; /* by address, in the order of the search */
    struct thread *thread;   /* whose objects are being visited */
    int steps, loans;
    bool has_gaps;
};

static bool waits_to_borrow(const struct thread *thread)
{
    return thread->wait.resource && !thread->wait.resource->is_lock;
}

void holders_visit(struct holder_search *search, uint64_t object)
{
    struct visited *visited = id_table_find(&search->visited, object);
    if (visited) {
        /* A dead variable may still lead to what a waiter has given back to somebody else. */
        bool yields = visited->is_loan && visited->thread &&
                      waits_to_borrow(visited->thread) != waits_to_borrow(search->thread);
        if (yields && !waits_to_borrow(search->thread))
            visited->thread = search->thread;
        else if (!yields && visited->thread != search->thread)
            visited->thread = NULL;
        return;
    }
    bool is_loan = object && search->graph->is_loan(search->graph->context, object);
    if (is_loan || (object && id_table_count(&search->visited) < MAX_OBJECTS))
        *ID_TABLE_GET(&search->visited, object, struct visited) =
            (struct visited){object, search->thread, search->steps, is_loan};
    search->loans += is_loan;
}

static void visit_variables(struct holder_search *search, struct thread *thread)
{
    search->thread = thread;
    search->has_gaps |= id_table_count(&search->visited) >= MAX_OBJECTS ||
                        !search->graph->each_variable(search->graph->context, thread, search) ||
                        thread->wait.kind == WAIT_NONE;
}

/* Threads that wait with one stack. */
struct crowd {
    int size, searched;
};

static struct crowd *crowd_of(struct id_table *crowds, const struct thread *thread)
{
    return ID_TABLE_GET(crowds, (uintptr_t)thread->stack + waits_to_borrow(thread), struct crowd);
}

/* If more threads wait to borrow in one place than there are loans, they cannot each hold one. Two
 * of them are searched all the same, to show what is shared. Of a crowd that waits for something
 * else, the rest are searched last, up to a limit. */
static void visit_threads(struct holder_search *search, struct thread **threads, size_t count,
                          int loans)
{
    struct id_table crowds = {0};
    FOR_EACH(thread, threads, count)
        crowd_of(&crowds, *thread)->size++;
    size_t left = 0;
    FOR_EACH(thread, threads, count) {
        struct crowd *crowd = crowd_of(&crowds, *thread);
        if (!loans || crowd->size <= loans || crowd->searched++ < 2)
            visit_variables(search, *thread);
        else if (!waits_to_borrow(*thread))
            threads[left++] = *thread;
    }
    for (size_t i = 0; i < MIN(left, MAX_CROWDED_THREADS); i++)
        visit_variables(search, threads[i]);
    search->has_gaps |= left > MAX_CROWDED_THREADS;
    id_table_clear(&crowds, NULL);
}

static void spread(struct holder_search *search, int loans)
{
    ID_TABLE_FOR_EACH(struct visited, visited, &search->visited) {
        if (!visited->thread || visited->is_loan)
            continue;
        if (visited->steps >= search->steps &&
            (visited->steps == MAX_STEPS || (loans && search->loans >= loans)))
            return;
        search->thread = visited->thread;
        search->steps = visited->steps + 1;
        search->graph->each_reference(search->graph->context, visited->object, search);
    }
}

int holders_search(struct runtime_view *view, struct resource *resource,
                   const struct object_graph *graph)
{
    struct snapshot *snapshot = view->look->snapshot;
    struct thread *coroutine,
        **threads = ARENA_ARRAY(&snapshot->arena, struct thread *,
                                snapshot->thread_count + snapshot->coroutine_count);
    size_t count = 0;
    FOR_EACH_RUNTIME_THREAD(facts, view)
        if (facts->role == ROLE_PROGRAM && facts->thread->activity != ACTIVITY_IDLE)
            threads[count++] = facts->thread;
    LL_FOREACH2(snapshot->coroutines, coroutine, next_coroutine)
        threads[count++] = coroutine;
    struct holder_search search = {.graph = graph, .has_gaps = snapshot->has_unread_coroutines};
    visit_threads(&search, threads, count, resource->size);
    spread(&search, resource->size);

    int held = 0;
    ID_TABLE_FOR_EACH(struct visited, visited, &search.visited) {
        if (visited->is_loan && visited->thread) {
            view_add_holder(view, resource, visited->thread);
            held++;
        }
    }
    bool has_leaked =
        !search.loans && !search.has_gaps && id_table_count(&search.visited) < MAX_OBJECTS;
    resource->all_holders_known = resource->size && (held >= resource->size || has_leaked);
    resource->inferred_from = HOLDERS_BY_VARIABLES;
    id_table_clear(&search.visited, NULL);
    return held;
}
