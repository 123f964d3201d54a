/* A pool is the goroutines that receive from one channel in a loop. */
#include "capture/runtimes/go/look.h"

#include "base/hash.h"

enum { MOST_SENDERS = 100000 };

struct intake {
    uint64_t channel;
    int64_t queued;
    bool is_idle;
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

/* A loop takes its work where it first receives. Later it may draw a token or await a reply. */
static uint64_t first_receive(struct go_program *go, const struct go_deeds *deeds)
{
    const struct go_site *first = NULL;
    FOR_EACH(deed, deeds->list, deeds->count) {
        bool takes = deed->action == ACTION_RECEIVE && deed->loops;
        const struct go_site *site = takes ? go_site_at(go, deed->pc) : NULL;
        first = site && (!first || site->line < first->line) ? site : first;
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
        int64_t queued = count_senders(look, channel);
        if (sends_to(&deeds, channel) && (deed->discards || !queued))
            continue;
        queued += deed->discards ? 0 : (int64_t)go_get(go, channel, CHANNEL_LENGTH);
        if (queued > best.queued || (!best.channel && !deed->discards))
            best = (struct intake){channel, queued, pc == site->pc};
    }
    return best;
}

/* A task may have a loop of its own, so the outermost counts, unless only another has work. */
static struct go_object *join_queue(struct go_look *look, struct goroutine *goroutine)
{
    struct intake best = {0};
    FOR_EACH(frame, goroutine->trace->frames, goroutine->trace->count) {
        struct intake intake = intake_of(look, frame->site, goroutine->stack.start + frame->offset);
        best = intake.channel && (intake.queued || !best.queued) ? intake : best;
    }
    /* A server may have a hundred thousand that each wait on a channel of their own. */
    if (!best.channel || (!goroutine->thread && !id_table_find(&look->objects, best.channel)))
        return NULL;
    struct go_object *queue = go_object(look, best.channel);
    queue->queued = MAX(queue->queued, best.queued);
    go_append(look, &queue->workers, goroutine);
    go_thread(look, goroutine)->activity = best.is_idle ? ACTIVITY_IDLE : ACTIVITY_BLOCKED;
    return queue;
}

static struct pool *add_pool(struct go_look *look, const struct go_object *queue)
{
    static const char *const reasons[] = {
        [ACTIVITY_RUNNING] = "it runs, or is ready to",
        [ACTIVITY_IDLE] = "it waits where its loop receives work",
        [ACTIVITY_BLOCKED] = "it waits elsewhere than where its loop receives work",
    };
    struct go_program *go = look->go;
    struct goroutine *first = *queue->workers.items;
    struct pool *pool =
        snapshot_add_pool(look->snapshot, queue->address, first->thread->name ?: "");
    const struct go_site *creator = go_site_at(go, go_get(go, first->g, G_CREATED_AT));
    pool->created_at = creator && creator->stack.depth ? &creator->stack : NULL;
    pool->library = "Go channel";
    pool->queued = queue->queued;
    pool->more_queued = queue->senders >= MOST_SENDERS;
    pool->progress =
        hash_number(go_get(go, pool->id, CHANNEL_NEXT_OUT), go_get(go, pool->id, CHANNEL_SENDER));
    FOR_EACH(worker, queue->workers.items, queue->workers.count) {
        struct thread *thread = go_thread(look, *worker);
        const struct wait *wait = &thread->wait;
        pool_add_worker(pool, thread, wait->kind ? thread->activity : ACTIVITY_RUNNING);
        thread->why = reasons[thread->activity];
        (*worker)->matters = pool->queued && thread->activity == ACTIVITY_BLOCKED;
        pool->wakes_itself |= thread->activity == ACTIVITY_IDLE && wait->expires;
        /* One goroutine that sleeps between two tasks is a common way to limit a rate. */
        thread->wait.may_pace =
            queue->workers.count == 1 && wait->expires && !wait_is_io(wait->kind);
    }
    return pool;
}

void go_add_pools(struct go_look *look)
{
    struct id_table creators = {0};
    FOR_EACH(goroutine, look->goroutines, look->count) {
        struct go_object *queue = join_queue(look, goroutine);
        if (queue)
            *ID_TABLE_GET(&creators, go_get(look->go, goroutine->g, G_CREATED_AT), void *) = queue;
    }
    /* One that runs shows no stack, and is taken to do what those started with it do. */
    FOR_EACH(each, look->goroutines, look->running ? look->count : 0) {
        struct go_object **queue =
            id_table_find(&creators, go_get(look->go, each->g, G_CREATED_AT));
        if (queue && !each->trace->count)
            go_append(look, &(*queue)->workers, each);
    }
    id_table_clear(&creators, NULL);
    /* One receiver with one sender is a pipeline, in which the slower is meant to set the pace.
     * With one value in its buffer, it is being handed something to use when it is ready. */
    ID_TABLE_FOR_EACH(struct go_object, queue, &look->objects)
        if (look->go->reads_left > 0 &&
            (queue->workers.count > 1 || (queue->queued > 1 && queue->senders != 1)))
            queue->pool = add_pool(look, queue);
}
