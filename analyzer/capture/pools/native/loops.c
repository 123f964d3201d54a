#include "capture/pools/native/loops.h"

#include "base/macros.h"
#include "capture/threads/memory.h"

enum { MOST_SITES = 2048 };

struct known_dispatch {
    struct task_loop *loop;
    bool has_had_queue;
};

void loops_deinit(struct loops *loops)
{
    id_table_clear(&loops->by_id, NULL);
    id_table_clear(&loops->by_dispatch, NULL);
    id_table_clear(&loops->sites, NULL);
}

void loops_begin_look(struct loops *loops)
{
    ID_TABLE_FOR_EACH(struct wait_site, site, &loops->sites) {
        site->waiters = 0;
        site->was_tried = false;
    }
    if (id_table_count(&loops->sites) > MOST_SITES)
        id_table_sweep(&loops->sites, NULL);
}

struct wait_site *loops_site(struct loops *loops, uint64_t id)
{
    return id_table_find(&loops->sites, id) ? ID_TABLE_GET(&loops->sites, id, struct wait_site)
                                            : NULL;
}

static bool may_loop(struct stacks *stacks, const struct chain_call *call)
{
    uint64_t address = call->return_address - 1;
    return may_jump_back(stacks_function_code(stacks, address), address);
}

/* Rust calls libc through pointers too, and that is no task. */
static bool enters_libc(struct target *target, const struct wait_site *site, size_t index)
{
    const struct chain_call *callee = &site->calls[index + 1];
    const struct mapping *libc =
        memory_mapping_at(target, site->calls[site->depth - 1].return_address);
    return callee->is_hook ||
           (memory_mapping_at(target, callee->return_address) == libc &&
            memory_mapping_at(target, site->calls[index].return_address) != libc);
}

static bool calls_from_loop(struct look_context *look, const struct wait_site *site)
{
    struct stacks *stacks = look->stacks;
    for (size_t i = STARTUP_FRAMES; i + 1 < site->depth; i++) {
        const struct chain_call *call = &site->calls[i];
        if (call->is_computed && !call->is_hook && !enters_libc(look->target, site, i) &&
            (may_loop(stacks, call) || (i > STARTUP_FRAMES && may_loop(stacks, call - 1))))
            return true;
    }
    return false;
}

struct wait_site *loops_site_of(struct loops *loops, struct look_context *look,
                                const struct thread *thread)
{
    struct call_chain chain;
    if (!stacks_call_chain(look->stacks, thread, &chain))
        return NULL;
    struct wait_site *site = ID_TABLE_GET(&loops->sites, chain.hash, struct wait_site);
    if (site->id)
        return site;
    site->id = chain.hash;
    site->depth = MIN(chain.depth, SITE_CALLS);
    for (size_t i = 0; i < site->depth; i++)
        site->calls[i] = chain.calls[chain.depth - 1 - i];
    site->calls_from_loop = calls_from_loop(look, site);
    return site;
}

void loops_learn(struct loops *loops, struct wait_site *site, const struct queue_sample *sample)
{
    if (!sample->dispatch)
        return;
    struct task_loop *loop = ID_TABLE_GET(&loops->by_id, sample->function, struct task_loop);
    struct known_dispatch *dispatch =
        ID_TABLE_GET(&loops->by_dispatch, sample->dispatch, struct known_dispatch);
    loop->id = sample->function;
    loop->is_on_fiber = sample->is_on_fiber;
    loop->has_no_queue |= sample->has_no_queue;
    loop->was_over_limit |= sample->is_over_limit;
    dispatch->loop = loop;
    /* Where a run that took no task ends may be the next wait of the same task, or, if it began at
     * an idle worker, the wait of a task that was just queued. */
    if (sample->idles && sample->queued && !loop->has_had_queue)
        loop->idles_on_futex = loop->idles_in_poll = false;
    if (sample->idles && !sample->met_lock &&
        (sample->queued || dispatch->has_had_queue || !loop->has_had_queue)) {
        loop->idles_on_futex |= sample->idle_wait == GUEST_FUTEX;
        loop->idles_in_poll |= sample->idle_wait == GUEST_POLL;
    }
    if (sample->idles && (sample->queued || !loop->has_had_queue)) {
        loop->idle_call = sample->idle_call;
        loop->idle_function = sample->idle_function;
    }
    if (sample->queued) {
        loop->has_had_queue = dispatch->has_had_queue = true;
        site->found_dispatch = sample->dispatch;
    }
    loops->changes++;
}

static struct placement under_dispatch(const struct loops *loops, const struct wait_site *site,
                                       bool with_queue)
{
    struct placement found = {0};
    FOR_EACH(call, site->calls, site->depth) {
        const struct known_dispatch *dispatch =
            id_table_find(&loops->by_dispatch, call->return_address);
        if (!dispatch || (with_queue && !dispatch->has_had_queue))
            continue;
        found = (struct placement){dispatch->loop, call->return_address};
        if (!with_queue || call->return_address == site->found_dispatch)
            break;
    }
    return found;
}

static struct placement in_idle_path(const struct loops *loops, const struct wait_site *site,
                                     bool with_queue)
{
    ID_TABLE_FOR_EACH(struct task_loop, loop, &loops->by_id)
        FOR_EACH(call, site->calls, site->depth)
            if (with_queue ? loop->has_had_queue && call->return_address == loop->idle_call
                           : call->function && call->function == loop->idle_function)
                return (struct placement){loop, 0};
    return (struct placement){0};
}

/* A loop that has had a queue outweighs one that only seems to be a loop. */
struct placement loops_place(struct loops *loops, struct wait_site *site)
{
    if (site->placed_at == loops->changes)
        return site->placement;
    struct placement placement = under_dispatch(loops, site, true);
    if (!placement.loop)
        placement = in_idle_path(loops, site, true);
    if (!placement.loop)
        placement = under_dispatch(loops, site, false);
    if (!placement.loop && site->was_searched)
        placement = in_idle_path(loops, site, false);
    site->placed_at = site->was_searched ? loops->changes : site->placed_at;
    return site->placement = placement;
}

struct task_loop *loops_find_among(const struct loops *loops, const uint64_t *words, size_t count)
{
    FOR_EACH(word, words, count) {
        const struct known_dispatch *dispatch = id_table_find(&loops->by_dispatch, *word);
        if (dispatch && dispatch->loop->has_had_queue)
            return dispatch->loop;
    }
    ID_TABLE_FOR_EACH(struct task_loop, loop, &loops->by_id)
        FOR_EACH(word, words, loop->has_had_queue && loop->idle_call ? count : 0)
            if (plain_code_address(*word) == loop->idle_call)
                return loop;
    return NULL;
}
