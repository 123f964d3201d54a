/* The judge's picture of one round: one graph over all its processes.
 *
 * The nodes are waiters, queues and wants, and an edge says that one needs another to go on. Each
 * stage of the judge adds to the scene what it concludes. The facts stay as they were captured. */
#pragma once

#include "base/id_table.h"
#include "facts/round.h"
#include "judge/finding.h"

/* How far the evidence is believed. The graph is solved once for each. */
enum trust { TRUST_PROOF, TRUST_INFERENCE, TRUSTS };

struct edge {
    struct node *node;
    struct edge *next;
};

/* The first member of a waiter, a queue, a want and a host. */
struct node {
    enum { NODE_WAITER, NODE_QUEUE, NODE_WANT, NODE_HOST } kind;
    unsigned visit;
    unsigned unmet[TRUSTS]; /* needs that must yet be met; 0 if it can go on */
    struct edge *needs, *needed_by;
    struct node *next; /* in the list that a walk returns */
};

/* A thread or a coroutine. */
struct waiter {
    struct node node;
    const struct thread *thread;
    struct host *host;
    struct queue *pool;     /* that it works for, or NULL */
    struct queue *resource; /* that it waits to borrow from, or NULL */
    enum activity activity; /* outside a pool, any wait counts as blocked */
    bool holds;             /* a lock or a resource that others wait for */

    /* From the clocks. */
    bool progressed;   /* since the last round */
    bool ran;          /* it was blocked then, and has run since */
    bool lacks_cpu;    /* it computes, and has spent most of that time waiting for a core */
    uint32_t wakeups;  /* likewise */
    int64_t still_ms;  /* for which it has not run */
    int64_t stayed_ms; /* for which it has been blocked and made no progress */

    const struct finding *finding;    /* the last one that shows it */
    bool is_cause;                    /* of some finding */
    const struct waiter *chain_start; /* for the search for cycles */
};

/* What successive rounds have shown of a queue. */
struct timing {
    int64_t backlog; /* tasks, or waiting clients in their place; or QUEUE_UNKNOWN */
    bool backlog_is_clients;
    bool stalled;            /* no member is free, and none makes progress */
    int64_t stalled_ms;      /* for so long */
    int64_t starved_ms;      /* and with a backlog */
    int64_t steady_ms;       /* since it last added a worker */
    bool grows_when_stalled; /* it has been seen to add a worker during a stall */
    bool has_moved;          /* ever */
    int64_t behind_ms;       /* with a backlog, whether tasks end or not */
    bool backlog_persists;   /* work arrives as fast as it is done */
    bool backlog_drains;     /* none has been seen to arrive, nor any client to wait */
    struct load load;
};

enum queue_kind {
    QUEUE_POOL,     /* as a source has proposed it */
    QUEUE_RESOURCE, /* its members are the holders, and its backlog those that wait for one */
    QUEUE_FRONT,    /* the workers of all the processes that share a listener */
    QUEUE_CROWD,    /* threads that wait at one place, about one for each unanswered client */
    QUEUE_RELAY,    /* a server whose requests no thread is seen to work on; it has no members */
};

struct diagnosis {
    bool is_sick;
    enum trust trust; /* of the solution that it rests on */
    enum finding_kind kind;
    enum cause cause;
    bool on_cycle;
    const char *inferred_from;
};

/* What work can wait for. Any one member that goes on lets it go on. */
struct queue {
    struct node node;
    enum queue_kind kind;
    uint64_t id; /* the same in every round, and no other process has it */
    struct host *host;
    const struct pool *pool; /* its figures and names; NULL for a resource */
    const struct resource *resource;
    struct waiter **members;
    size_t count;
    const char *inferred_from; /* how a resource's holders are known; NULL if they are proven */
    bool all_members_known;
    bool is_kept_waiting; /* of a crowd: its waits are not by choice */

    struct timing timing;
    struct diagnosis diagnosis;
    const struct finding *finding; /* the last one that shows it */
    struct queue *prev, *next;
};

/* What a waiter waits for: all of its needs, or any one. With none, it may be met at any time. */
struct want {
    struct node node;
    bool needs_all;
    bool may_be_met;           /* whatever its needs, which then only show where the wait leads */
    const char *inferred_from; /* NULL if it is proven */
    const struct task *task;
    const struct link *link; /* by which it leads out of the process, or back into it */
};

/* Whether anything in a process will run again without help from one of its other threads. */
struct standstill {
    bool holds;             /* nothing will, but for the exceptions below */
    bool but_for_retries;   /* some wait times out, only to start over */
    bool but_for_outsiders; /* a signal or another process could end some wait */
    bool but_for_signals;   /* nothing from outside could but a signal */
    int64_t ms;
};

/* A process. As a node it is "any of its threads", which a wait of unknown purpose needs. */
struct host {
    struct node node;
    const struct snapshot *facts;
    struct waiter *waiters; /* its threads, in the snapshot's order, and then its coroutines */
    size_t count;
    struct queue **pools;    /* in the snapshot's order */
    struct service *service; /* NULL if it has no clients */
    struct standstill standstill;
    /* The one that waits for another process, if none of the others wakes by itself; or NULL. */
    struct waiter *way_out;
    const struct finding *finding; /* the first that shows it, and so the strongest */
};

/* Why a service's clients count as unserved. */
enum complaint {
    COMPLAINT_NONE,
    COMPLAINT_UNREAD,
    COMPLAINT_BEHIND_WORKERS,
    COMPLAINT_BEHIND_CONNECTIONS,
    COMPLAINT_BEHIND_HELPER,
    COMPLAINT_GROWING,
    COMPLAINT_GIVING_UP,
    COMPLAINT_TURNED_AWAY,
};

/* The processes that serve the same listeners: one server, with its workers or backends. */
struct service {
    uint64_t id;
    struct host **hosts; /* the first speaks for all: the master, if there is one */
    size_t count;
    struct waiting_clients *clients; /* of each listener, over all the hosts */
    struct waiting_clients total;
    struct queue *front, *crowd; /* either may be NULL */
    struct queue *relay;

    /* From the clocks. */
    bool answered; /* some request, since the last round */
    enum complaint complaint;
    int64_t complaint_ms;
    bool has_trend;      /* it has been seen often enough, and for long enough, to show one */
    bool may_have_trend; /* that only closer looks can show */
    struct service *prev, *next;
};

struct scene {
    struct arena *arena;
    const struct round *round;
    int64_t stall_ms;
    struct host *hosts; /* in the round's order */
    size_t host_count;
    struct queue *queues; /* each front before the pools that it joins */
    struct service *services;
    struct finding *findings;
    struct id_table hosts_by_pid, resources_by_address;
    unsigned visits;
};

#define FOR_EACH_WAITER(waiter, scene)                           \
    FOR_EACH(waiter##_host, (scene)->hosts, (scene)->host_count) \
        FOR_EACH(waiter, waiter##_host->waiters, waiter##_host->count)

/* The hosts, their waiters, and the pools and resources that their sources have proposed. */
void scene_init(struct scene *scene, struct arena *arena, const struct round *round);
void scene_deinit(struct scene *scene);

/* NULL if it is not in the round. */
struct host *scene_host(const struct scene *scene, pid_t pid);
struct queue *scene_queue(const struct scene *scene, uint64_t id);
struct waiter *host_waiter(const struct host *host, const struct thread *thread);
/* Whether they are the same, or serve the same clients. */
static inline bool is_near(const struct host *host, const struct host *other)
{
    return host == other || (host->service && host->service == other->service);
}

static inline void host_note_finding(struct host *host, const struct finding *finding)
{
    host->finding = host->finding ?: finding;
}

/* Unique over processes and rounds. */
uint64_t waiter_id(const struct waiter *waiter);

/* With room for so many members. `id` need only be unique in its host. */
struct queue *scene_add_queue(struct scene *scene, struct host *host, enum queue_kind kind,
                              uint64_t id, size_t room);
/* Makes a whole process a worker, for which its first thread stands. */
void queue_add_process(struct queue *queue, struct host *host, bool is_idle);
size_t queue_members_that_are(const struct queue *queue, enum activity activity);

/* It waits, and is not known to wait for work. */
static inline bool is_held(const struct waiter *waiter)
{
    return waiter->activity == ACTIVITY_BLOCKED || waiter->activity == ACTIVITY_UNKNOWN;
}

bool queue_is_all_held(const struct queue *queue);
bool queue_has_idle(const struct queue *queue);
bool queue_is_full(const struct queue *queue);
/* All that it has is lent out, and nobody holds any. */
bool queue_has_leaked(const struct queue *queue);

#define NODE_AS(type, node_kind)                                               \
    static inline struct type *as_##type(const struct node *node)              \
    {                                                                          \
        return node && node->kind == (node_kind) ? (struct type *)node : NULL; \
    }
/* Each is NULL for a node of another kind. */
NODE_AS(waiter, NODE_WAITER)
NODE_AS(queue, NODE_QUEUE)
NODE_AS(want, NODE_WANT)
NODE_AS(host, NODE_HOST)
