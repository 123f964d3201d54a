#include "judge/services.h"

#include "base/macros.h"

#include <utlist.h>

struct waiting_clients *clients_on(struct waiting_clients *list, uint64_t listener)
{
    struct waiting_clients *clients;
    DL_SEARCH_SCALAR(list, clients, inode, listener);
    return clients;
}

struct service *service_on(const struct scene *scene, uint64_t listener)
{
    for (struct service *service = scene->services; service; service = service->next)
        if (clients_on(service->clients, listener))
            return service;
    return NULL;
}

struct host *service_subject(const struct service *service)
{
    FOR_EACH(host, service->hosts, service->count)
        if (!(*host)->facts->is_witness)
            return *host;
    return NULL;
}

void clients_add(struct waiting_clients *sum, const struct waiting_clients *part)
{
    sum->unread += part->unread;
    sum->unaccepted += part->unaccepted;
    sum->unanswered += part->unanswered;
    sum->unsure += part->unsure;
    sum->set_aside += part->set_aside;
    sum->connections += part->connections;
    sum->answers += part->answers;
    sum->gave_up += part->gave_up;
    sum->turned_away += part->turned_away;
    if (part->unread)
        sum->longest_unread_ms = MAX(sum->longest_unread_ms, part->longest_unread_ms);
    if (part->unanswered)
        sum->longest_unanswered_ms = MAX(sum->longest_unanswered_ms, part->longest_unanswered_ms);
}

/* Every process that holds a listener counts what waits at it, and that must be added only once. */
static void merge_clients(struct arena *arena, struct service *service,
                          const struct waiting_clients *own)
{
    struct waiting_clients *sum = clients_on(service->clients, own->inode), part = *own;
    if (!sum) {
        sum = ARENA_NEW(arena, struct waiting_clients);
        *sum = part;
        DL_APPEND(service->clients, sum);
        return;
    }
    int counted = MIN(sum->unaccepted, part.unaccepted);
    part.unread -= counted;
    part.unaccepted -= counted;
    part.turned_away -= MIN(sum->turned_away, part.turned_away);
    clients_add(sum, &part);
}

static bool listens(const struct host *host)
{
    const struct waiting_clients *listener;
    DL_SEARCH_SCALAR(host->facts->clients, listener, listens, true);
    return listener != NULL;
}

/* A program that a worker runs for a request often inherits its sockets, and never uses them. */
static bool is_run_by_a_worker(const struct scene *scene, const struct host *host)
{
    uint64_t listener = host->facts->clients->inode;
    bool is_another_program = false;
    for (size_t depth = 0; depth < scene->host_count && listens(host); depth++) {
        is_another_program |= !host->facts->identity.is_fork;
        host = scene_host(scene, host->facts->identity.parent);
        const struct waiting_clients *its =
            host ? clients_on(host->facts->clients, listener) : NULL;
        if (!its)
            return false;
        if (is_another_program && its->listens && its->connections)
            return true;
    }
    return false;
}

static void join_service(struct scene *scene, struct host *host)
{
    struct service *service = NULL;
    for (const struct waiting_clients *own = host->facts->clients; own; own = own->next)
        service = service ?: service_on(scene, own->inode);
    if (!service) {
        service = ARENA_NEW(scene->arena, struct service);
        service->hosts = ARENA_ARRAY(scene->arena, struct host *, scene->host_count);
        DL_APPEND(scene->services, service);
    }
    host->service = service;
    service->hosts[service->count++] = host;
    for (const struct waiting_clients *own = host->facts->clients; own; own = own->next)
        merge_clients(scene->arena, service, own);
}

/* A master holds the listener only to hand it to the workers that it starts. */
static bool is_master(const struct host *host)
{
    FOR_EACH(other, host->service->hosts, host->service->count)
        if ((*other)->facts->identity.parent == host->facts->pid && listens(*other))
            return true;
    return false;
}

/* The pool in which a worker process serves its clients, if that is more than its first thread.
 * Of several, the one that has work waiting, or else the largest. */
static struct queue *serving_pool(const struct host *host)
{
    struct queue *best = NULL;
    FOR_EACH(each, host->pools, host->facts->pool_count) {
        struct queue *queue = *each;
        bool is_first_thread = queue->count == 1 && queue->members[0] == host->waiters;
        if (is_first_thread && queue->pool->is_event_loop && !queue_has_idle(queue))
            return NULL;
        if (!queue->count || is_first_thread)
            continue;
        int by_work = best ? (queue->pool->queued > 0) - (best->pool->queued > 0) : 1;
        best = by_work > 0 || (!by_work && queue->count > best->count) ? queue : best;
    }
    const struct queue *loop = host->waiters->pool;
    bool loop_serves = loop && loop->pool->is_event_loop && !(best && best->pool->queued > 0) &&
                       !(best && queue_is_all_held(best));
    return loop_serves ? NULL : best;
}

/* A process with no such pool is one worker. It is idle if any thread would hear a new client. */
static void add_process(struct scene *scene, struct queue *front, struct host *host)
{
    struct queue *own = host->waiters->pool;
    if (own && own->pool->is_event_loop) {
        front->members[front->count++] = host->waiters;
        return;
    }
    bool hears = own && host->waiters->activity == ACTIVITY_IDLE;
    FOR_EACH(thread, host->facts->threads, host->facts->thread_count) {
        const struct wait *wait = &thread->wait;
        hears |= wait->kind == WAIT_ACCEPT || (wait->hears_clients && wait->kind == WAIT_POLL);
    }
    /* A dry run takes its accept loop for a pool of one, whose queue is really everybody's. */
    if (own && own->count == 1) {
        DL_DELETE(scene->queues, own);
        own->count = 0;
    }
    queue_add_process(front, host, hears);
}

static void add_threads(struct queue *front, struct pool *figures, const struct queue *part)
{
    FOR_EACH(member, part->members, part->count)
        front->members[front->count++] = *member;
    figures->of_processes = false;
    figures->library = part->pool->library;
    figures->stopgap = part->pool->stopgap;
    figures->queued += MAX(part->pool->queued, 0);
    figures->more_queued |= part->pool->more_queued;
    figures->can_grow |= part->pool->can_grow && !queue_is_full(part);
    figures->progress += part->pool->progress;
}

/* A lone process with several threads may serve from any of them, and one whose loop is known is
 * better judged by that. */
static bool has_front(const struct service *service)
{
    size_t listeners = 0;
    FOR_EACH(host, service->hosts, service->count)
        listeners += listens(*host);
    const struct host *first = *service->hosts;
    const struct queue *own = first->waiters->pool;
    return listeners > 1 || (listeners && first->count == 1 && (!own || own->pool->tentative));
}

static void add_front(struct scene *scene, struct service *service)
{
    size_t room = 0, workers = 0;
    FOR_EACH(host, service->hosts, service->count) {
        room += (*host)->count;
        workers += listens(*host) && !is_master(*host);
    }
    struct pool *figures = ARENA_NEW(scene->arena, struct pool);
    *figures = (struct pool){
        .name = arena_printf(scene->arena, "workers on %s", service->clients->address),
        .of_processes = true};
    FOR_EACH(host, service->hosts, service->count) {
        if (!listens(*host) || is_master(*host))
            continue;
        const struct queue *part = serving_pool(*host);
        if (part && workers == 1)
            return; /* that pool is the whole of it */
        if (!service->front)
            service->front =
                scene_add_queue(scene, *service->hosts, QUEUE_FRONT, service->id, room);
        service->front->pool = figures;
        if (part)
            add_threads(service->front, figures, part);
        else
            add_process(scene, service->front, *host);
    }
}

/* The oldest of the processes that listen is the likeliest to outlive the others. */
static void put_speaker_first(struct service *service)
{
    struct host **best = service->hosts;
    FOR_EACH(host, service->hosts, service->count)
        if (listens(*host) && (!listens(*best) || (is_master(*host) && !is_master(*best))))
            best = host;
    struct host *first = *service->hosts;
    *service->hosts = *best;
    *best = first;
}

void services_resolve(struct scene *scene)
{
    FOR_EACH(host, scene->hosts, scene->host_count)
        if (host->facts->clients && host->facts->thread_count && !is_run_by_a_worker(scene, host))
            join_service(scene, host);
    for (struct service *service = scene->services; service; service = service->next) {
        put_speaker_first(service);
        service->id = (*service->hosts)->facts->clients->inode;
        service->total = NO_CLIENTS;
        for (const struct waiting_clients *each = service->clients; each; each = each->next)
            clients_add(&service->total, each);
        if (service->clients && has_front(service))
            add_front(scene, service);
        struct pool *figures = ARENA_NEW(scene->arena, struct pool);
        figures->name = (*service->hosts)->facts->program;
        service->relay = scene_add_queue(scene, *service->hosts, QUEUE_RELAY, service->id, 0);
        service->relay->pool = figures;
    }
}
