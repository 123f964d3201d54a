/* The advice follows from the cause first, and only then from the kind of wait. A runtime's own
 * words take the place of ours where the wait itself is the fault. */
#include "tell/words/fix.h"

#include "tell/words/blame.h"
#include "tell/words/chain.h"
#include "tell/words/load.h"
#include "tell/words/sentences.h"
#include "tell/words/servers.h"
#include "tell/words/terms.h"

#include <math.h>
#include <string.h>
#include <utlist.h>

static const char *advice_for_own_pool(const struct waiters *waiters)
{
    switch (waiters->wait) {
    case WAIT_ALL:
    case WAIT_BARRIER:
        return "let the last task to finish carry on (when-all), or run the tasks inline";
    case WAIT_ANY:
        return "let the first task to finish carry on (when-any), or give the tasks another pool";
    case WAIT_ROOM:
        return "run the task inline when the queue is full, or let workers exceed its bound";
    default:
        if (waiters->wait == WAIT_SLEEP)
            return "do not poll for the result: continue in a callback, or run the task inline";
        return "continue in a callback, run the task inline, or give it another pool";
    }
}

static bool waits_for_a_peer(const struct waiters *waiters)
{
    return waiters->wait == WAIT_READ || waiters->wait == WAIT_WRITE || waiters->wait == WAIT_POLL;
}

static const char *advice_for_blocking(const struct waiters *waiters)
{
    if (waits_for_a_peer(waiters) || waiters->wait == WAIT_ACCEPT)
        return "wait in an event loop, or give blocking I/O its own pool";
    switch (waiters->wait) {
    case WAIT_SLEEP:
        return "schedule the rest on a timer instead of sleeping, or give slow tasks their own "
               "pool";
    case WAIT_LOCK:
        return "keep workers off this lock while it is held for long, or hold it for less time";
    case WAIT_SYSTEM:
        return "give this blocking call its own pool, or limit how many tasks make it at once";
    case WAIT_ROOM:
        return "shed or defer the work when the queue is full, instead of waiting for room";
    case WAIT_ALL:
    case WAIT_ANY:
        return advice_for_own_pool(waiters);
    default: /* which is also how an RPC library waits for a backend */
        return waiters->expires ? "continue in a callback instead of waiting, or give tasks that "
                                  "wait their own pool"
                                : "give the wait a timeout; then continue in a callback instead of "
                                  "waiting, or give tasks that wait their own pool";
    }
}

/* How to do without this wait, when nothing but the wait is wrong. */
static const char *advice_for_wait(const struct finding *finding, const struct waiters *waiters)
{
    const struct party *cause = finding->parties;
    if (finding->cause == CAUSE_STANDSTILL)
        return "see which thread was to end this wait, and what keeps it from doing so";
    if (is_standstill(finding))
        return "if this waits for a task, continue in a callback or run the task inline; if for "
               "another thread, keep that one from waiting for the pool";
    if (finding->cause == CAUSE_POOL_CYCLE)
        return "continue in a callback, so that waits between these pools go one way only";
    if (finding->cause == CAUSE_THREAD)
        return "continue in a callback, or keep the other thread from waiting for this pool";
    if (cause->is_event_loop)
        return "continue in a callback, or hand the call to a worker thread";
    if (finding->cause == CAUSE_SELF || waiters->awaits == AWAITS_OWN_POOL)
        return advice_for_own_pool(waiters);
    if (cause->of_processes)
        return "make this call faster, or use workers that serve other requests while they wait";
    return advice_for_blocking(waiters);
}

/* Nothing at all comes back from outside, so any number of workers would end up here. */
static bool peer_is_mute(const struct finding *finding, const struct waiters *waiters)
{
    return finding->cause == CAUSE_BLOCKED && finding->kind == FINDING_STARVATION &&
           waits_for_a_peer(waiters) && waiters->awaits == AWAITS_UNKNOWN;
}

/* The guilty threads keep others out of a lock while they wait or work. */
static bool holds_a_lock(const struct finding *finding, const struct waiters *guilty)
{
    if (finding->cause == CAUSE_LOCK)
        return true;
    return guilty->wait != WAIT_LOCK && party_waits_for_a_lock(finding->parties) &&
           (guilty->holds || owns_awaited_lock(finding, guilty));
}

/* NULL if the wait itself is the fault. */
static const char *advice_for_cause(const struct finding *finding, const struct waiters *guilty)
{
    if (guilty->pinned && guilty->advice)
        return NULL;
    if (reentering_frame(guilty))
        return "release the lock before this call, which runs other work on the same thread, and "
               "that takes the lock again";
    /* The locks of coroutines are resources, so a cycle of them has the cause of a pool's. */
    bool locks_cross =
        finding->kind == FINDING_DEADLOCK && finding->parties->is_lock && guilty->wait == WAIT_LOCK;
    switch (locks_cross ? CAUSE_LOCK_CYCLE : finding->cause) {
    case CAUSE_RESOURCE:
        return "use the one that is already held here, or give that back before asking for "
               "another";
    case CAUSE_SOCKET:
        return "call the handler directly instead of over the socket, or serve it on another pool";
    case CAUSE_LOCK_CYCLE:
        if (!party_waits_for_a_lock(finding->parties))
            return "end one of these waits before the other begins, or let it give up";
        return is_relock(finding)
                   ? "the lock is taken again: look for an outer holder, or a missed unlock"
                   : "take these locks in the same order everywhere, or release one before the "
                     "next";
    case CAUSE_LOCK:
        return "release the lock before waiting for the pool, or run the task inline";
    default:
        break;
    }
    if (holds_a_lock(finding, guilty) || finding->parties->is_lock)
        return "release the lock before this slow call, since the workers queue for it";
    if (guilty->awaits == AWAITS_RESOURCE && guilty->advice &&
        (finding->cause == CAUSE_POOL_CYCLE || finding->cause == CAUSE_THREAD))
        return NULL;
    if (guilty->awaits == AWAITS_RESOURCE)
        return "close or give back what is borrowed on every path, errors included; check the "
               "other places that borrow one too";
    if (finding->parties->is_resource || (guilty->holds && finding->cause == CAUSE_BLOCKED))
        return "make this call faster, or do not hold what the others wait for during it";
    return NULL;
}

static const char *say_remedy(struct arena *arena, const struct finding *finding,
                              const struct waiters *guilty)
{
    const char *for_cause = advice_for_cause(finding, guilty);
    const char *for_wait = say_prose(arena, guilty->advice);
    if (for_cause && guilty->wait != WAIT_LOCK && holds_a_lock(finding, guilty))
        return say_both(arena, for_cause, "; once it is released, ", for_wait);
    if (for_cause)
        return for_cause;
    return say_both(arena, finding->parties->is_event_loop ? "do not block the event loop" : "",
                    ": ", *for_wait ? for_wait : advice_for_wait(finding, guilty));
}

static const char *say_advice(struct arena *arena, const struct finding *finding,
                              const struct waiters *guilty)
{
    const char *advice = say_remedy(arena, finding, guilty);
    if (!peer_is_mute(finding, guilty))
        return advice;
    return arena_printf(arena, "%s timeout, since the other end is not %s; then %s",
                        guilty->expires ? "shorten the" : "set a",
                        guilty->wait == WAIT_WRITE ? "reading" : "answering", advice);
}

static const struct frame *frame_to_change(const struct waiters *guilty)
{
    const struct frame *frame = blamed_frame(guilty->stack);
    /* A resource with no name goes by the function that lends it, which does nothing wrong. */
    bool lends = guilty->awaits == AWAITS_RESOURCE && guilty->awaited_name && frame &&
                 frame->function && strcmp(frame->function, guilty->awaited_name) == 0;
    if (lends && frame + 1 < guilty->stack->frames + guilty->stack->depth && !frame[1].library)
        return frame + 1;
    return reentering_frame(guilty) ?: frame;
}

/* Of clients that wait for nothing that could be seen. NULL if some threads are at fault. */
static const char *advise_on_clients(struct arena *arena, const struct finding *finding,
                                     const struct waiters *guilty)
{
    const char *limit = connections_setting(finding->program, finding->identity.script);
    if (accepts_no_more(finding))
        return arena_printf(arena,
                            "it seems to be at its limit of connections: look for clients "
                            "that keep theirs open, or raise %s",
                            *limit ? limit : "that limit");
    if (guilty && guilty->activity == ACTIVITY_RUNNING)
        return "find the request that computes for so long, and end it or move it off this thread";
    return guilty ? NULL
                  : "take a stack dump with the runtime's own tools, to see what the requests wait "
                    "for";
}

const char *say_fix(struct arena *arena, const struct finding *finding)
{
    const char *for_operator = say_chain_fix(arena, finding);
    const struct waiters *guilty = guilty_waiters(finding);
    if (*for_operator)
        return for_operator;
    if (finding->cause == CAUSE_CLIENTS &&
        (for_operator = advise_on_clients(arena, finding, guilty)))
        return for_operator;
    if (!guilty)
        return finding->parties->is_resource
                   ? "no thread is seen to hold one: look for code that borrows one and keeps it"
                   : "";
    const char *text = say_advice(arena, finding, guilty);
    const struct frame *culprit = frame_to_change(guilty);
    if (culprit && !culprit->library)
        text = arena_printf(arena, "at %s, %s", say_place(arena, culprit), text);
    if (finding->kind == FINDING_SUSPECT && finding->cause != CAUSE_STANDSTILL)
        return arena_printf(arena, "if work is waiting, %s", text);
    return text;
}

static const struct party *exhausted_resource(const struct finding *finding)
{
    const struct party *party;
    DL_FOREACH(finding->parties, party)
        if (party->is_resource && party->role != ROLE_VICTIM)
            return party;
    return NULL;
}

/* What it would help to have more of, or NULL. New workers would queue for the same lock, thread,
 * resource or mute peer. And one worker alone is seldom an accident. */
static const struct party *what_is_short(const struct finding *finding)
{
    const struct party *resource = exhausted_resource(finding), *cause = finding->parties;
    const struct waiters *guilty = guilty_waiters(finding);
    if (!guilty || chain_ends_in_lock(finding) || cause->is_lock || guilty->wait == WAIT_LOCK ||
        reentering_frame(guilty) || holds_a_lock(finding, guilty) ||
        (peer_is_mute(finding, guilty) && !guilty->expires))
        return NULL;
    if (guilty->holds || cause->is_resource || guilty->awaits == AWAITS_RESOURCE)
        return resource && resource->workers ? resource : NULL; /* with no holders, it leaks */
    bool in_vain = finding->cause == CAUSE_THREAD || finding->cause == CAUSE_CLIENTS ||
                   finding->cause == CAUSE_STANDSTILL || cause->is_event_loop ||
                   cause->max_workers == 1;
    return in_vain ? NULL : cause;
}

static const char *say_how_much(struct arena *arena, const struct finding *finding,
                                const struct party *scarce)
{
    if (finding->cause == CAUSE_RESOURCE)
        return "it must have more than there are threads that can hold one at once";
    bool is_cycle = finding->cause != CAUSE_BLOCKED && finding->cause != CAUSE_GROWTH;
    if (is_cycle && finding->kind != FINDING_SATURATION)
        return "that only raises the load at which this happens";
    /* By Little's law, if each task takes as long as it does now. */
    const struct load *load = &finding->parties->load;
    if (finding->kind != FINDING_SATURATION || load->served_per_s <= 0)
        return "";
    /* Clients that wait for an answer before they ask again arrive only as fast as they are
     * served, so rates that are about equal say nothing of the demand. */
    static const double clearly_more = 1.5;
    if (load->arrivals_per_s < clearly_more * load->served_per_s)
        return "";
    double needed = ceil(scarce->workers * load->arrivals_per_s / load->served_per_s);
    return arena_printf(arena, "this load needs %s %s, if what they wait for can take it",
                        load->estimated ? "at least" : "about", say_rate(arena, needed));
}

/* Another pool of its process waits for it. Then that one is the server's, and this one the
 * application's own. */
static bool is_inner_pool(const struct party *pool)
{
    for (const struct party *other = pool->next; other; other = other->next)
        for (const struct waiters *each = other->waiters; each; each = each->next)
            if (other->is_pool && other->pid == pool->pid && each->awaited_id == pool->id)
                return true;
    return false;
}

const char *say_setting(const struct finding *finding)
{
    const struct party *cause = finding->parties;
    bool serves = cause->is_pool && finding->clients && finding->cause != CAUSE_PILE_UP &&
                  !is_inner_pool(cause);
    if (!serves || (cause->is_event_loop && !cause->of_processes))
        return "";
    return cause->pid ? workers_setting(cause->program, NULL)
                      : workers_setting(finding->program, finding->identity.script);
}

/* A proxy that has passed on few of its requests keeps the rest waiting by a limit of its own. */
static const char *say_proxy_limit(struct arena *arena, const struct finding *finding)
{
    const struct step *first = finding->chain;
    bool holds_back = first && !first->waiters && first->clients > 2 * first->links;
    const char *limit =
        holds_back ? connections_setting(first->program, first->identity.script) : "";
    return *limit && !chain_ends_in_lock(finding)
               ? arena_printf(arena, "raise %s, if what it calls can take more at once", limit)
               : "";
}

const char *say_stopgap(struct arena *arena, const struct finding *finding)
{
    const struct party *scarce = what_is_short(finding);
    if (!scarce)
        return say_proxy_limit(arena, finding);
    const char *how = say_prose(arena, scarce->stopgap);
    if (scarce == finding->parties && *say_setting(finding))
        how = say_both(arena, "raise", " ", say_setting(finding));
    if (!*how && scarce->is_resource)
        how = arena_printf(arena, "make %s larger", say_party(arena, scarce));
    if (!*how && finding->kind >= FINDING_SATURATION && finding->cause == CAUSE_BLOCKED)
        how = "give the pool more workers than can block at once";
    return *how ? say_both(arena, how, "; ", say_how_much(arena, finding, scarce)) : "";
}
