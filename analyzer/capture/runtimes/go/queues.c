/* A pool is the goroutines that receive from one channel in a loop. */
#include "capture/runtimes/go/look.h"

#include "base/hash.h"
#include "base/macros.h"
#include "capture/runtimes/go/machine.h"
#include "capture/runtimes/go/plans.h"

enum { MOST_SENDERS = 100000 };

struct intake {
    uint64_t channel;
    int64_t queued;
    bool is_idle, discards;
};

static int64_t count_senders(struct go_look *look, uint64_t channel)
{
    uint64_t sudog = go_get(look->go, channel, CHANNEL_SENDER);
    struct go_object *object = sudog ? go_object(look, channel) : NULL;
    if (object && !object->senders)
        for (; sudog && object->senders < MOST_SENDERS; sudog = go_get(look->go, sudog, SUDOG_NEXT))
            object->senders++;
    return object ? object->senders : 0;
}

/* A loop takes its work where it first receives. Further on it may draw a token or await a reply.
 */
static uint64_t first_receive(struct go_program *go, const struct go_deeds *deeds)
{
    const struct go_site *first = NULL;
    FOR_EACH(deed, deeds->list, deeds->count) {
        const struct go_site *site =
            deed->action == ACTION_RECEIVE && deed->loops ? go_site_at(go, deed->pc) : NULL;
        if (site && site->frame_count &&
            (!first ||
             site->frames[site->frame_count - 1].line < first->frames[first->frame_count - 1].line))
            first = site;
    }
    return first ? first->pc : 0;
}

static bool sends_to(const struct go_deeds *deeds, uint64_t channel)
{
    FOR_EACH(deed, deeds->list, deeds->count)
        if (deed->action == ACTION_SEND && deed->object == channel)
            return true;
    return false;
}

/* Of the cases of a select, the one with most work waiting. What a loop discards is a signal, and
 * what it sends back is a token, so neither is work that waits in the buffer. */
static struct intake intake_of(struct go_look *look, struct go_site *site, uint64_t sp)
{
    struct go_program *go = look->go;
    struct go_deeds deeds;
    struct intake best = {0};
    go_foresee(go, site, sp, false, &deeds);
    uint64_t pc = first_receive(go, &deeds);
    if (pc && pc != site->pc)
        go_foresee(go, site, sp, true, &deeds);
    FOR_EACH(deed, deeds.list, pc ? deeds.count : 0) {
        uint64_t channel = deed->object;
        if (deed->pc != pc || deed->action != ACTION_RECEIVE || !go_is_channel(go, channel) ||
            go_type_is(go, go_get(go, channel, CHANNEL_TYPE), "time.Time"))
            continue;
        bool sends_back = sends_to(&deeds, channel);
        struct intake intake = {channel, count_senders(look, channel), pc == site->pc,
                                deed->discards};
        if (sends_back && (deed->discards || !intake.queued))
            continue;
        intake.queued += deed->discards ? 0 : (int64_t)go_get(go, channel, CHANNEL_LENGTH);
        if (intake.queued > best.queued || (!best.queued && !deed->discards && !best.channel))
            best = intake;
    }
    return best;
}

/* A task may have a loop of its own, so the outermost counts, unless only another has work. */
static struct intake find_intake(struct go_look *look, const struct goroutine *goroutine)
{
    struct intake best = {0};
    uint64_t sp = goroutine->stack.start;
    FOR_EACH(site, goroutine->trace->sites, goroutine->trace->count) {
        struct intake intake =
            (*site)->is_runtime ? (struct intake){0} : intake_of(look, *site, sp);
        if (intake.channel && (intake.queued || !best.queued))
            best = intake;
        sp = go_caller_sp(sp, (*site)->frame_bytes);
    }
    return best;
}

struct candidate {
    struct go_object *object;
    struct goroutine_list *workers[2]; /* by whether they are idle */
    int64_t queued;
};

static void add_worker(struct go_look *look, struct pool *pool, struct goroutine *worker,
                       bool is_idle)
{
    struct thread *thread = go_thread(look, worker);
    bool waits = thread->wait.kind != WAIT_NONE;
    pool_add_worker(pool, thread,
                    !waits    ? ACTIVITY_RUNNING
                    : is_idle ? ACTIVITY_IDLE
                              : ACTIVITY_BLOCKED);
    thread->why = !waits    ? "it runs, or is ready to"
                  : is_idle ? "it waits where its loop receives work"
                            : "it waits elsewhere than where its loop receives work";
    worker->matters |= pool->queued > 0 && !is_idle;
    pool->wakes_itself |= is_idle && thread->wait.expires;
}

static struct pool *add_pool(struct go_look *look, const struct candidate *candidate)
{
    struct go_program *go = look->go;
    uint64_t channel = candidate->object->address;
    struct goroutine *any = (candidate->workers[false] ?: candidate->workers[true])->goroutine;
    struct pool *pool =
        snapshot_add_pool(look->snapshot, channel, go_thread(look, any)->name ?: "goroutines");
    const struct go_site *creator = go_site_at(go, go_get(go, any->g, G_CREATED_AT));
    struct stack *created_at = ARENA_NEW(&look->snapshot->arena, struct stack);
    *created_at = creator ? (struct stack){creator->frames, creator->frame_count} : *created_at;
    pool->created_at = created_at->depth ? created_at : NULL;
    pool->library = "Go channel";
    pool->queued = candidate->queued;
    pool->more_queued = candidate->object->senders >= MOST_SENDERS;
    pool->progress =
        hash_number(go_get(go, channel, CHANNEL_NEXT_OUT), go_get(go, channel, CHANNEL_SENDER));
    for (int is_idle = 0; is_idle < 2; is_idle++)
        FOR_EACH_LISTED(worker, candidate->workers[is_idle])
    add_worker(look, pool, worker->goroutine, is_idle);
    /* One goroutine that sleeps between two tasks is a common way to limit a rate. */
    any->thread->wait.may_pace =
        pool->worker_count == 1 && any->thread->wait.expires && !wait_is_io(any->thread->wait.kind);
    return pool;
}

static void add_candidate(struct go_look *look, struct candidate *candidate,
                          struct goroutine *worker, bool is_idle)
{
    go_list(look, &candidate->workers[is_idle], worker);
    go_list(look, &candidate->object->enders, worker);
    candidate->object->ender_count++;
}

void go_add_pools(struct go_look *look)
{
    struct id_table candidates = {0}, creators = {0};
    FOR_EACH_GOROUTINE(goroutine, look)
    {
        struct intake intake = find_intake(look, goroutine);
        /* Most of a server's goroutines wait on a channel of their own, which is no pool's. */
        if (!intake.channel || (!goroutine->thread && !id_table_find(&candidates, intake.channel)))
            continue;
        struct candidate *candidate = ID_TABLE_GET(&candidates, intake.channel, struct candidate);
        candidate->object = go_object(look, intake.channel);
        candidate->queued = MAX(candidate->queued, intake.queued);
        add_candidate(look, candidate, goroutine, intake.is_idle);
        *ID_TABLE_GET(&creators, go_get(look->go, goroutine->g, G_CREATED_AT), void *) = candidate;
    }
    /* One that runs shows no stack, and is taken to do what those started with it do. */
    FOR_EACH(goroutine, look->goroutines, look->running ? look->count : 0) {
        void **sibling =
            goroutine->trace->count
                ? NULL
                : id_table_find(&creators, go_get(look->go, goroutine->g, G_CREATED_AT));
        if (sibling)
            add_candidate(look, *sibling, goroutine, false);
    }
    /* One receiver and one sender are a pipeline, in which the slower is meant to set the pace. */
    ID_TABLE_FOR_EACH(struct candidate, candidate, &candidates)
        if (look->go->reads_left > 0 && (candidate->object->ender_count > 1 || (candidate->queued && candidate->object->senders != 1)))
            candidate->object->pool = add_pool(look, candidate);
    id_table_clear(&candidates, NULL);
    id_table_clear(&creators, NULL);
}
