#include "judge/wants.h"

#include "base/macros.h"
#include "judge/clients.h"
#include "judge/graph.h"
#include "judge/services.h"
#include "judge/standstill.h"

static struct want *add_want(struct scene *scene, struct node *parent, const char *inferred_from)
{
    struct want *want = ARENA_NEW(scene->arena, struct want);
    *want = (struct want){.node.kind = NODE_WANT, .inferred_from = inferred_from};
    graph_add_edge(scene, parent, &want->node);
    return want;
}

static struct node *pool_needed(struct host *host, const struct need *need)
{
    struct queue *pool = host->pools[need->pool->index];
    if (!pool->count && need->pool->workers) /* the resolver has merged it into a front */
        pool = host_waiter(host, need->pool->workers)->pool;
    /* With nothing queued, a guess that the thread waits for the queue is wrong. */
    return need->inferred_from && pool->timing.backlog == 0 ? &host->node : &pool->node;
}

static void add_need(struct scene *scene, struct host *host, struct node *parent,
                     const struct need *need)
{
    struct want *want = add_want(scene, parent, need->inferred_from);
    want->needs_all = need->kind == NEED_ALL;
    want->task = need->task;
    if (need->kind == NEED_POOL)
        graph_add_edge(scene, &want->node, pool_needed(host, need));
    if (need->kind == NEED_THREAD)
        graph_add_edge(scene, &want->node, &host_waiter(host, need->thread)->node);
    /* From the last, since each new edge goes in front. */
    for (const struct need *part = need->parts ? need->parts->prev : NULL; part;
         part = part == need->parts ? NULL : part->prev)
        add_need(scene, host, &want->node, part);
}

static bool calls_itself(const struct service *service, uint64_t listener)
{
    FOR_EACH(host, service->hosts, service->count)
        for (const struct link *link = (*host)->facts->links; link; link = link->next)
            if (link->listener == listener && !link->is_quiet)
                return true;
    return false;
}

/* Its workers have a client each. If they call their own process, more clients must wait than that:
 * it may be a slow administrative port, whose requests some other thread serves. */
static bool is_queued_behind(const struct queue *queue, const struct waiting_clients *clients)
{
    if (!holds_up_clients(queue))
        return false;
    if (queue->pool->is_event_loop || queue->pool->of_processes)
        return clients->unread > 0;
    bool has_more = clients->unanswered + clients->unread > (int)queue->count;
    return clients->unanswered >= (int)queue->count &&
           (has_more || (queue->count > 1 && !calls_itself(queue->host->service, clients->inode)));
}

static struct queue *server_of(const struct service *service, uint64_t listener)
{
    const struct waiting_clients *clients = clients_on(service->clients, listener);
    if (service->front && is_queued_behind(service->front, clients))
        return service->front;
    FOR_EACH(host, service->hosts, service->front ? 0 : service->count)
        FOR_EACH(pool, (*host)->pools, (*host)->facts->pool_count)
            if (is_queued_behind(*pool, clients))
                return *pool;
    return service->crowd && !service->relay->node.needs ? service->crowd : service->relay;
}

static struct node *process_node(struct host *host)
{
    return host->count == 1 ? &host->waiters->node : &host->node;
}

struct node *link_target(const struct scene *scene, const struct link *link,
                         const struct host *from)
{
    const struct service *service = link->listener ? service_on(scene, link->listener) : NULL;
    if (service)
        return &server_of(service, link->listener)->node;
    struct host *youngest = NULL; /* a parent holds what it has handed to its child */
    FOR_EACH(pid, link->peers, link->peer_count) {
        struct host *peer = scene_host(scene, *pid);
        if (peer == from && link->peer_count > 1)
            continue;
        if (peer && (!youngest || peer->facts->identity.parent == youngest->facts->pid))
            youngest = peer;
    }
    return youngest ? process_node(youngest) : NULL;
}

static void aim_at_peers(struct scene *scene, struct want *want)
{
    const struct link *link = want->link;
    struct node *target = link_target(scene, link, NULL);
    if (as_queue(target)) {
        graph_add_edge(scene, &want->node, target);
        return;
    }
    FOR_EACH(pid, link->peers, link->peer_count) {
        struct host *peer = scene_host(scene, *pid);
        if (peer)
            graph_add_edge(scene, &want->node, process_node(peer));
        want->may_be_met |= !peer || peer->facts->is_paused;
    }
}

static void add_link(struct scene *scene, struct node *parent, const struct link *link)
{
    static const char *const reasons[LINK_KINDS] = {
        [LINK_SOCKET] = "each socket leads to a port whose workers are all waiting",
        [LINK_PIPE] = "every process at the other end of the pipe is waiting",
        [LINK_FILE_LOCK] = "the process that holds the file's lock is waiting",
        [LINK_CHILD] = "the child process is waiting",
    };
    add_want(scene, parent, reasons[link->kind])->link = link;
}

/* An event loop that has passed its requests on waits for the answers with no thread. If it has
 * passed on every one, it can answer only when one of those comes. */
static void add_upstreams(struct scene *scene, struct service *service)
{
    struct id_table awaited = {0};
    bool are_in_line = service->complaint == COMPLAINT_BEHIND_CONNECTIONS;
    int count = 0;
    FOR_EACH(host, service->hosts, service->count) {
        FOR_EACH(waiter, (*host)->waiters, (*host)->count)
            if (waiter->thread->wait.link)
                ID_TABLE_GET(&awaited, (uintptr_t)waiter->thread->wait.link, bool);
        for (const struct link *link = (*host)->facts->links; link; link = link->next)
            if (link->kind == LINK_SOCKET && !id_table_find(&awaited, (uintptr_t)link) &&
                (!link->is_quiet || helper_held_ms(scene, link) ||
                 (are_in_line && (link->listener || link->end == END_REMOTE)))) {
                add_link(scene, &service->relay->node, link);
                count += !link->is_quiet;
            }
    }
    id_table_clear(&awaited, NULL);
    service->relay->all_members_known = count && count >= service->total.unanswered;
}

/* No sandbox shows what a runtime's queued tasks would do. But with the whole program at a stand, a
 * worker's wait can only be for work that is still queued. */
static void want_queued_work(struct scene *scene, struct waiter *worker)
{
    static const char reason[] = "no other thread of the program can go on to end the waits";
    const struct host *host = worker->host;
    enum wait_kind kind = worker->thread->wait.kind;
    bool awaits_result = kind == WAIT_RESULT || kind == WAIT_ALL || kind == WAIT_ANY;
    bool own_is_unknown = worker->pool->pool->queued == QUEUE_UNKNOWN;
    struct want *want = NULL;
    FOR_EACH(pool, host->pools, host->facts->pool_count) {
        if (own_is_unknown ? *pool != worker->pool || !awaits_result : (*pool)->pool->queued <= 0)
            continue;
        want = want ?: add_want(scene, &worker->node, reason);
        graph_add_edge(scene, &want->node, &(*pool)->node);
    }
}

/* A process that holds both ends of a pipe may have given one to any other. And a worker process
 * polls a pipe from its master only to learn of the master's end. */
static bool leads_out(const struct waiter *waiter)
{
    const struct wait *wait = &waiter->thread->wait;
    const struct link *link = wait->link;
    if (!link || wait->hears_clients)
        return false;
    FOR_EACH(pid, link->peers,
             link->kind == LINK_PIPE && wait->kind == WAIT_POLL ? link->peer_count : 0)
        if (*pid == waiter->host->facts->identity.parent && waiter->host->service)
            return false;
    return link->listener || link->peer_count != 1 || *link->peers != waiter->host->facts->pid;
}

static void connect_waiter(struct scene *scene, struct waiter *waiter)
{
    const struct thread *thread = waiter->thread;
    const struct standstill *standstill = &waiter->host->standstill;
    if (thread->wait.need)
        add_need(scene, waiter->host, &waiter->node, thread->wait.need);
    else if (waiter->resource || waiter->activity != ACTIVITY_BLOCKED)
        return;
    else if (leads_out(waiter))
        add_link(scene, &waiter->node, thread->wait.link);
    else if (standstill->holds && !standstill->but_for_outsiders && !waiter->host->facts->doubt &&
             thread->managed && thread->stack && waiter->pool && thread->wait.kind != WAIT_SLEEP)
        want_queued_work(scene, waiter);
}

static void aim_links(struct scene *scene, const struct node *parent)
{
    for (const struct edge *edge = parent->needs; edge; edge = edge->next)
        if (as_want(edge->node) && as_want(edge->node)->link)
            aim_at_peers(scene, as_want(edge->node));
}

static void mark_holders(struct scene *scene)
{
    FOR_EACH_WAITER(waiter, scene)
        if (waiter->thread->wait.kind == WAIT_LOCK && blocker_of(waiter))
            blocker_of(waiter)->holds = true;
    for (const struct queue *queue = scene->queues; queue; queue = queue->next)
        FOR_EACH(holder, queue->members, queue->count)
            (*holder)->holds |= queue->resource && queue->timing.backlog > 0;
}

/* Of several, a writer: it has something that the other process has not taken. */
static struct waiter *find_way_out(struct host *host)
{
    struct waiter *found = NULL;
    FOR_EACH(waiter, host->waiters, host->count) {
        const struct wait *wait = &waiter->thread->wait;
        const struct want *want = want_of(waiter);
        bool leaves = want && want->link && !wait->expires;
        if (waiter->thread->is_housekeeping)
            continue;
        if (!leaves && wakes_by_itself(waiter))
            return NULL;
        if (leaves && (!found || wait->kind == WAIT_WRITE))
            found = waiter;
    }
    return found;
}

void wants_connect(struct scene *scene)
{
    FOR_EACH_WAITER(waiter, scene)
        connect_waiter(scene, waiter);
    for (struct service *service = scene->services; service; service = service->next)
        add_upstreams(scene, service);
    /* Only now is it known which servers pass their requests on. */
    FOR_EACH_WAITER(waiter, scene)
        aim_links(scene, &waiter->node);
    for (struct service *service = scene->services; service; service = service->next)
        aim_links(scene, &service->relay->node);
    FOR_EACH(host, scene->hosts, scene->host_count)
        host->way_out = find_way_out(host);
    mark_holders(scene);
}
