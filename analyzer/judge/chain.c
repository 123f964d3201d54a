#include "judge/chain.h"

#include "base/hash.h"
#include "base/macros.h"
#include "judge/clients.h"
#include "judge/graph.h"
#include "judge/parties.h"
#include "judge/wants.h"

#include <ctype.h>
#include <utlist.h>

enum {
    LONGEST_WAY = 16,
    /* A database may have thousands of clients, and each costs a look. */
    MOST_CALLERS = 32,
    MOST_HEADS = 16,
};

/* Where most of the waits of one server end, within its own processes. */
struct leg {
    struct node *start;
    struct host *host;
    struct waiter **waiters;
    size_t waiter_count, links;
    const struct link *link; /* by which they go on; or NULL */
};

struct way {
    struct leg legs[LONGEST_WAY];
    size_t count;
    bool is_cycle;
};

static struct host *host_of(struct node *node)
{
    if (as_queue(node))
        return as_queue(node)->host;
    return as_waiter(node) ? as_waiter(node)->host : (struct host *)node;
}

static const struct link *link_of(const struct node *node)
{
    const struct want *want = as_waiter(node) ? want_of(as_waiter(node)) : as_want(node);
    return want ? want->link : NULL;
}

/* 0 unless the waits end here, or leave. It is the same for those that leave for one place. */
static uint64_t ending_of(const struct node *node, const struct node *start)
{
    const struct waiter *waiter = as_waiter(node);
    const struct link *link = link_of(node);
    if (!waiter && !(link && node->needed_by->node == start && as_queue(start)))
        return 0;
    if (link)
        return hash_text(hash_number(HASH_SEED, link->kind), link->label);
    const struct want *want = want_of(waiter);
    bool leads_on = waiter->resource || (want && want->node.needs);
    return is_held(waiter) && !leads_on ? stack_hash(waiter->thread->stack) : 0;
}

/* Waits that go round in a cycle end nowhere. Then those that are to blame stand for the end. */
static uint64_t blame_of(const struct node *node, const struct node *start)
{
    const struct waiter *waiter = as_waiter(node);
    (void)start;
    return waiter && waiter->is_cause && is_held(waiter) ? stack_hash(waiter->thread->stack) : 0;
}

typedef uint64_t node_sorter(const struct node *node, const struct node *start);

static struct leg commonest_leg(struct scene *scene, struct node *start, node_sorter *sort_of)
{
    struct node *nodes = graph_walk(scene, start, (struct walk){.stays_home = true});
    if (as_waiter(start) && !was_reached(scene, start))
        LL_PREPEND(nodes, start);
    struct id_table counts = {0};
    uint64_t commonest = 0;
    size_t most = 0;
    for (const struct node *node = nodes; node; node = node->next) {
        uint64_t ending = sort_of(node, start);
        size_t count = ending ? ++*ID_TABLE_GET(&counts, ending, size_t) : 0;
        commonest = count > most ? ending : commonest;
        most = MAX(most, count);
    }
    id_table_clear(&counts, NULL);

    struct leg leg = {start, host_of(start),
                      .waiters = ARENA_ARRAY(scene->arena, struct waiter *, most)};
    for (struct node *node = most ? nodes : NULL; node; node = node->next) {
        if (sort_of(node, start) != commonest)
            continue;
        if (as_waiter(node))
            leg.waiters[leg.waiter_count++] = as_waiter(node);
        leg.link = leg.link ?: link_of(node);
        leg.links += leg.link != NULL;
    }
    return leg;
}

static struct leg leg_from(struct scene *scene, struct node *start)
{
    struct leg leg = commonest_leg(scene, start, ending_of);
    return leg.waiter_count || leg.link ? leg : commonest_leg(scene, start, blame_of);
}

/* Threads that wait for some other thread, in a server that has about as many requests out, wait
 * for the answers to those: a cache's fetcher or an asynchronous client has made the calls. */
static void lead_on_by_relay(struct scene *scene, struct leg *leg)
{
    enum wait_kind kind = leg->waiter_count ? leg->waiters[0]->thread->wait.kind : WAIT_NONE;
    bool awaits_thread = kind == WAIT_CONDVAR || kind == WAIT_FUTEX || kind == WAIT_RESULT;
    if (!awaits_thread || !leg->waiters[0]->host->service)
        return;
    struct leg calls = leg_from(scene, &leg->waiters[0]->host->service->relay->node);
    if (calls.links > 1 && 2 * calls.links >= leg->waiter_count)
        *leg = (struct leg){leg->start,        leg->host,   leg->waiters,
                            leg->waiter_count, calls.links, calls.link};
}

static bool is_on(const struct way *way, const struct host *host)
{
    FOR_EACH(leg, way->legs, way->count)
        if (is_near(leg->host, host))
            return true;
    return false;
}

static struct way way_from(struct scene *scene, struct node *start)
{
    struct way way = {0};
    for (struct node *node = start; node && way.count < LONGEST_WAY;) {
        FOR_EACH(earlier, way.legs, way.count)
            way.is_cycle |= earlier->start == node;
        if (way.is_cycle)
            break;
        struct leg *leg = &way.legs[way.count];
        way.legs[way.count++] = leg_from(scene, node);
        lead_on_by_relay(scene, leg);
        node = leg->link ? link_target(scene, leg->link, leg->host) : NULL;
        if (node && is_stuck(node, TRUST_INFERENCE) && waiter_at(node) && waiter_at(node)->is_cause)
            node = &waiter_at(node)->node;
        /* Any of that process's threads may be meant, so this closes no cycle, and adds nothing. */
        if (as_host(node) && is_on(&way, as_host(node))) {
            leg->link = NULL;
            break;
        }
    }
    return way;
}

/* On the way of an incident, a client that may be waiting is. */
static int clients_waiting_at(const struct service *service)
{
    return service->total.unread + service->total.unanswered + service->total.unsure;
}

static bool is_troubled(const struct queue *queue)
{
    if (queue->kind == QUEUE_RELAY)
        return clients_waiting_at(queue->host->service) > 1;
    /* A proof downstream comes before the stall time is over. */
    return queue->diagnosis.is_sick || (queue->timing.stalled && queue->timing.backlog > 0);
}

/* The longest that begins at a server in trouble, and leads through the cause. */
static struct way way_through(struct scene *scene, struct node *cause)
{
    const struct host *home = host_of(cause);
    struct queue *heads[MOST_HEADS];
    size_t count = 0;
    for (struct node *node = graph_walk(scene, cause, (struct walk){.backward = true});
         node && count < MOST_HEADS; node = node->next)
        if (as_queue(node) && !is_near(as_queue(node)->host, home) && is_troubled(as_queue(node)))
            heads[count++] = as_queue(node);
    struct way onward = way_from(scene, cause), best = onward;
    FOR_EACH(head, heads, count) {
        struct way way = way_from(scene, &(*head)->node);
        bool is_longest = way.count > best.count || best.legs->start == cause;
        if (is_longest && is_on(&way, home) && !(onward.is_cycle && is_on(&onward, (*head)->host)))
            best = way;
    }
    return best;
}

static struct step *step_in(struct scene *scene, const struct host *host,
                            struct waiter *const *waiters, size_t count)
{
    struct step *step = ARENA_NEW(scene->arena, struct step);
    step->pid = host->facts->pid;
    step->program = host->facts->program;
    step->identity = host->facts->identity;
    if (!count)
        return step;
    step->pool = waiters[0]->pool ? waiters[0]->pool->pool->name : NULL;
    struct waiters *groups = party_of_waiters(scene, waiters, count, ROLE_PARTNER)->waiters;
    for (struct waiters *group = groups; group; group = group->next)
        if (!step->waiters || group->count > step->waiters->count)
            step->waiters = group;
    step->waiters->prev = step->waiters;
    step->waiters->next = NULL;
    return step;
}

static struct step *step_of(struct scene *scene, const struct leg *leg)
{
    struct step *step = step_in(scene, leg->host, leg->waiters, leg->waiter_count);
    const struct service *service = leg->host->service;
    /* A backend's title says what it waits for, and its master's says nothing. */
    if (leg->waiter_count)
        step->identity.title = leg->waiters[0]->host->facts->identity.title;
    step->clients = service ? clients_waiting_at(service) : 0;
    if (leg->link) {
        step->links = (int)leg->links;
        step->links_are_quiet = leg->link->is_quiet && !helper_held_ms(scene, leg->link);
        step->link = leg->link->kind;
        step->address = leg->link->label;
        step->from = leg->link->from;
        step->end = leg->link->end;
    }
    return step;
}

/* The server at the end of the way, if it may be waiting for one of its own clients: a database for
 * a transaction, or a broker for a consumer. One whose requests sleep or compute is just slow. */
static const struct service *meeting_place(const struct way *way)
{
    const struct leg *last = &way->legs[way->count - 1];
    const struct queue *queue = as_queue(last->start);
    if (way->is_cycle || last->link || !queue)
        return NULL;
    bool is_pile = queue->kind == QUEUE_CROWD && queue->timing.stalled;
    bool is_called = way->count > 1 && (queue->kind == QUEUE_RELAY || queue->is_kept_waiting);
    return is_pile || is_called ? queue->host->service : NULL;
}

/* Of the server's processes, those that have clients but are not among the waiting. */
static bool stands_by(const struct host *host, const struct service *service)
{
    int connections = 0, unanswered = 0;
    for (const struct waiting_clients *each = host->facts->clients; each; each = each->next) {
        connections += each->connections;
        unanswered += each->unanswered;
    }
    return connections && (service->count == 1 || !unanswered);
}

/* A waiter in the user's own code: one that waits for this server, or else the first thread. */
static struct waiter *waiter_to_show(const struct scene *scene, const struct host *caller,
                                     const struct service *service)
{
    struct waiter *best = NULL;
    FOR_EACH(waiter, caller->waiters, caller->count) {
        const struct frame *culprit = stack_culprit(waiter->thread->stack);
        const struct link *link = waiter->thread->wait.link;
        struct node *target = link ? link_target(scene, link, caller) : NULL;
        bool calls = target && host_of(target)->service == service;
        if (waiter->activity == ACTIVITY_BLOCKED && culprit && !culprit->library &&
            (calls || (waiter == caller->waiters && service->count > 1)))
            best = waiter;
    }
    return best;
}

static void add_callers(struct scene *scene, struct finding *finding, const struct way *way,
                        const struct host *server)
{
    for (const struct waiting_clients *each = server->facts->clients; each; each = each->next)
        FOR_EACH(pid, each->callers, MIN(each->caller_count, MOST_CALLERS)) {
            const struct host *caller = scene_host(scene, *pid);
            struct waiter *waiter = caller && !is_on(way, caller)
                                        ? waiter_to_show(scene, caller, server->service)
                                        : NULL;
            if (!waiter || (waiter->pool && is_on(way, waiter->pool->host)))
                continue;
            struct step *step = step_in(scene, caller, &waiter, 1);
            if (caller->service && waiter->thread->wait.link)
                step->clients = clients_waiting_at(caller->service);
            DL_APPEND(finding->neighbours, step);
        }
}

/* Without the numbers, which differ from one connection to the next. */
static uint64_t hash_title(const struct host *host)
{
    uint64_t hash = HASH_SEED;
    for (const char *at = host->facts->identity.title ?: ""; *at; at++)
        hash = isdigit((unsigned char)*at) ? hash : hash_bytes(hash, at, 1);
    return hash;
}

/* Backends that call themselves alike are shown once. */
static void add_neighbours(struct scene *scene, struct finding *finding, const struct way *way,
                           const struct service *service)
{
    struct id_table titles = {0};
    FOR_EACH(each, service->hosts, service->count) {
        const struct host *host = *each;
        if (!stands_by(host, service) || (*ID_TABLE_GET(&titles, hash_title(host), int))++)
            continue;
        struct step *step = service->count > 1 && host->facts->identity.title
                                ? step_in(scene, host, NULL, 0)
                                : NULL;
        if (step)
            DL_APPEND(finding->neighbours, step);
        add_callers(scene, finding, way, host);
    }
    id_table_clear(&titles, NULL);
}

void chain_describe(struct scene *scene, struct node *cause, struct finding *finding)
{
    struct way way = way_through(scene, cause);
    const struct service *service = meeting_place(&way);
    /* A call to one's own port is told by the finding itself. */
    if (way.count == 1 && !service && (way.is_cycle || !way.legs->link))
        return;
    FOR_EACH(leg, way.legs, way.count) {
        struct step *step = step_of(scene, leg);
        DL_APPEND(finding->chain, step);
    }
    finding->chain_is_cycle = way.is_cycle;
    if (service)
        add_neighbours(scene, finding, &way, service);
}

void tie_add(struct scene *scene, struct tie **ties, pid_t from, pid_t to)
{
    struct tie *tie = ARENA_NEW(scene->arena, struct tie);
    *tie = (struct tie){from, to, .next = *ties};
    *ties = tie;
}

static void tie_service(struct scene *scene, struct tie **ties, const struct service *service,
                        bool with_callers)
{
    pid_t from = (*service->hosts)->facts->pid;
    const struct waiting_clients *listeners = (*service->hosts)->facts->clients;
    for (const struct waiting_clients *each = listeners; each; each = each->next)
        FOR_EACH(pid, each->servers, each->server_count)
            tie_add(scene, ties, from, *pid);
    size_t callers = 0;
    FOR_EACH(host, service->hosts, with_callers ? service->count : 0)
        for (const struct waiting_clients *each = (*host)->facts->clients; each; each = each->next)
            FOR_EACH(pid, each->callers, stands_by(*host, service) ? each->caller_count : 0)
                if (callers++ < MOST_CALLERS)
                    tie_add(scene, ties, from, *pid);
}

void chain_add_ties(struct scene *scene, struct queue *start, struct tie **ties)
{
    struct way way = way_from(scene, &start->node);
    const struct service *end = meeting_place(&way);
    FOR_EACH(leg, way.legs, way.count) {
        FOR_EACH(pid, leg->link ? leg->link->peers : NULL, leg->link ? leg->link->peer_count : 0)
            tie_add(scene, ties, leg->host->facts->pid, *pid);
        if (leg->host->service)
            tie_service(scene, ties, leg->host->service, leg->host->service == end);
    }
}
