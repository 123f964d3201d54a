#include "tell/words/sentences.h"

#include "base/macros.h"
#include "tell/words/blame.h"
#include "tell/words/chain.h"
#include "tell/words/names.h"
#include "tell/words/terms.h"

#include <string.h>
#include <utlist.h>

enum { MOST_ORIGINS = 64 };

static const char *say_partners(struct arena *arena, const struct finding *finding,
                                const char *unknown)
{
    const struct party *party, *first = NULL;
    size_t count = 0;
    DL_FOREACH(finding->parties, party)
        if (party->role == ROLE_PARTNER && count++ == 0)
            first = party;
    if (count > 1)
        return say_count(arena, count, "other");
    return first ? say_party(arena, first) : unknown;
}

bool is_standstill(const struct finding *finding)
{
    const struct waiters *waiters;
    DL_FOREACH(finding->parties->waiters, waiters)
        if (waiters->awaits != AWAITS_UNKNOWN)
            return false;
    return finding->cause == CAUSE_THREAD;
}

bool is_relock(const struct finding *finding)
{
    const struct waiters *waiters;
    DL_FOREACH(finding->parties->waiters, waiters)
        if (waiters->count && waiters->awaited_tid == waiters->tids[0])
            return finding->cause == CAUSE_LOCK_CYCLE;
    return false;
}

/* Of a finding with no cycle in it. */
static const char *say_plight(const struct finding *finding)
{
    const struct party *cause = finding->parties;
    bool slow = finding->kind == FINDING_SATURATION;
    if (cause->is_lock)
        return slow ? "is always held, and others queue for it" : "is held, and is not let go";
    if (cause->is_resource && !cause->workers)
        return "has run out, though nothing is seen to hold one";
    if (cause->is_resource)
        return slow ? "is always in use, and others queue for it" : "has run out";
    if (cause->is_event_loop)
        return slow ? "cannot keep up, because its handlers block it"
                    : "is blocked, and work is waiting for it";
    return slow ? "cannot keep up, because its workers are blocked"
                : "has no worker left for its queue";
}

bool accepts_no_more(const struct finding *finding)
{
    const struct waiting_clients *clients = finding->clients;
    return finding->cause == CAUSE_CLIENTS && !finding->parties->workers && clients &&
           clients->unaccepted && clients->unaccepted == clients->unread;
}

static const char *say_why_unanswered(const struct finding *finding)
{
    const struct waiters *waiters = finding->parties->waiters;
    if (accepts_no_more(finding))
        return "new connections are not accepted, though no thread is seen to be busy";
    if (waiters && waiters->activity == ACTIVITY_RUNNING)
        return "clients go unanswered while the thread that should read them is computing";
    if (waiters)
        return "clients go unanswered, and their requests seem to wait at one place";
    return "clients go unanswered, and poolwatch cannot see why";
}

const char *say_headline(struct arena *arena, const struct finding *finding)
{
    const char *cause = say_party(arena, finding->parties);
    const char *of_chain = say_chain_headline(arena, finding);
    if (*of_chain)
        return of_chain;
    if (finding->kind == FINDING_HAZARD)
        return arena_printf(arena, "%s waited on itself, and a spare worker saved it", cause);
    if (is_standstill(finding))
        return arena_printf(arena, "%s is blocked, and no thread is left to wake it", cause);

    switch (finding->cause) {
    case CAUSE_GROWTH:
        return arena_printf(arena, "%s only moves by adding workers, which block in turn", cause);
    case CAUSE_SELF:
        if (finding->kind == FINDING_SATURATION)
            return arena_printf(arena, "%s cannot keep up, because it waits on itself", cause);
        return arena_printf(arena, "%s is waiting on itself", cause);
    case CAUSE_RESOURCE:
        return arena_printf(arena, "%s has run out, and those that hold one wait for another",
                            cause);
    case CAUSE_CLIENTS:
        return say_why_unanswered(finding);
    case CAUSE_STANDSTILL:
        return "every thread is waiting for another";
    case CAUSE_PILE_UP:
        return "requests pile up in one wait";
    case CAUSE_POOL_CYCLE:
    case CAUSE_THREAD:
        return arena_printf(
            arena, "%s and %s are waiting on each other", cause,
            say_partners(arena, finding,
                         finding->cause == CAUSE_THREAD ? "a thread" : "another pool"));
    case CAUSE_LOCK:
        return arena_printf(arena, "%s is waiting for a lock whose owner waits for the pool",
                            cause);
    case CAUSE_SOCKET:
        return arena_printf(arena, "%s is waiting on a connection that only it can serve", cause);
    case CAUSE_LOCK_CYCLE:
        if (!party_waits_for_a_lock(finding->parties))
            return arena_printf(arena, "%ss are waiting on each other",
                                thread_noun(finding->parties));
        return is_relock(finding)
                   ? "a thread is waiting for a lock that it already holds"
                   : "threads in a lock cycle each hold a lock that the next one wants";
    default:
        if (finding->kind == FINDING_SUSPECT)
            return arena_printf(arena, "all of %s is blocked, and work may be waiting", cause);
        return arena_printf(arena, "%s %s", cause, say_plight(finding));
    }
}

const char *say_subject(struct arena *arena, const struct finding *finding)
{
    if (finding->cause == CAUSE_CLIENTS && finding->clients)
        return say_both(arena, "the server on", " ", say_name(arena, finding->clients->address));
    return say_party(arena, finding->parties);
}

const char *say_gist(struct arena *arena, const struct finding *finding)
{
    const struct frame *culprit = finding_culprit(finding);
    const char *where =
        culprit ? say_both(arena, say_function(arena, culprit), " ", say_source(arena, culprit))
                : say_subject(arena, finding);
    return arena_printf(arena, "%s in %s", kind_names[finding->kind], where);
}

const char *say_evidence(struct arena *arena, const struct finding *finding)
{
    if (finding->inferred_from)
        return say_both(arena, "inferred", "; ", say_prose(arena, finding->inferred_from));
    if (finding->kind == FINDING_HAZARD)
        return "proven; the wait was for a particular task of this pool";
    return "proven; every wait is for a particular task, lock or resource";
}

const char *say_risk(struct arena *arena, const struct finding *finding)
{
    if (finding->kind != FINDING_HAZARD)
        return "";
    if (finding->tasks_to_deadlock <= 0)
        return "as many such tasks at once as the pool can have workers would deadlock it";
    if (finding->tasks_to_deadlock == 1)
        return "a single such task can deadlock the pool";
    return arena_printf(arena, "%s like this one would deadlock the pool",
                        say_count(arena, finding->tasks_to_deadlock, "overlapping task"));
}

const char *say_provenance(struct arena *arena, const struct party *party)
{
    const struct frame *creator = blamed_frame(party->created_at);
    bool is_news = party->library && !(party->name && strstr(party->name, party->library));
    const char *library = is_news ? say_name(arena, party->library) : "";
    if (!creator || creator->library)
        return library;
    return say_both(arena, library, ", ",
                    arena_printf(arena, "created at %s", say_place(arena, creator)));
}

const char *say_members(struct arena *arena, const struct party *party, size_t count)
{
    if (party->of_processes)
        return say_count(arena, count, "worker process");
    if (party->is_pool && !party->is_event_loop)
        return say_count(arena, count, "worker");
    return say_count(arena, count, thread_noun(party));
}

const char *say_group(struct arena *arena, const struct party *party, const struct waiters *waiters)
{
    return party->is_pool || party->of_processes
               ? say_members(arena, party, waiters->count)
               : say_count(arena, waiters->count, thread_kind_names[waiters->thread_kind]);
}

const char *say_backlog(struct arena *arena, const struct party *party)
{
    if (party->queued < 0)
        return say_both(arena, "queue not visible", ": ", say_prose(arena, party->doubt));
    if (party->is_resource)
        return say_both(arena, say_count(arena, party->queued, thread_noun(party)), " ",
                        party->is_lock ? "waiting for it" : "waiting for one");
    if (party->queued_are_clients)
        return say_both(arena, say_count(arena, party->queued, "client"), " ", "waiting");
    return arena_printf(arena, "%s%s queued", party->queued_at_least ? "at least " : "",
                        say_count(arena, party->queued, "task"));
}

static const char *say_holding(struct arena *arena, const struct party *party)
{
    const char *text =
        party->workers ? say_both(arena, "held by", " ", say_members(arena, party, party->workers))
                       : "no holder seen";
    if (party->max_workers && !party->is_lock)
        text = arena_printf(arena, "%s in all, %s", say_number(arena, party->max_workers), text);
    return text;
}

const char *say_state(struct arena *arena, const struct party *party)
{
    if (party->is_resource)
        return say_both(arena, say_holding(arena, party), ", ", say_backlog(arena, party));
    if (!party->workers && !party->is_pool)
        return "no thread is seen to work on a request";
    const char *text = arena_printf(arena, "%s of %s blocked", say_number(arena, party->blocked),
                                    say_members(arena, party, party->workers));
    bool is_behind = party->sites; /* and not at a stop */
    if (party->stalled_ms > 0 && !is_behind)
        text = say_both(arena, text, " for ", say_duration(arena, party->stalled_ms));
    if (party->unknown)
        text = arena_printf(arena, "%s, %s unknown", text, say_number(arena, party->unknown));
    if (party->max_workers > party->workers)
        text = arena_printf(arena, "%s (it may grow to %s)", text,
                            say_number(arena, party->max_workers));
    if (party->is_pool)
        text = say_both(arena, text, ", ", say_backlog(arena, party));
    if (party->stalled_ms > 0 && is_behind)
        text = say_both(arena, text, ", behind for ", say_duration(arena, party->stalled_ms));
    return text;
}

const char *say_origins(struct arena *arena, const struct party *party, size_t limit)
{
    /* Origins that read alike, such as two closures of one function, are added up. */
    struct origin_line {
        const char *what;
        uint64_t count;
    } shown[MOST_ORIGINS], *end = shown;
    uint64_t other_tasks = 0, known = 0;
    const struct origin *origin;
    DL_FOREACH(party->origins, origin) {
        const struct frame *frame = blamed_frame(origin->site);
        bool is_nameless = !origin->function && frame && frame->library && !frame->function;
        const char *what =
            say_both(arena, origin->function ? "of" : "from", " ", say_origin(arena, origin));
        struct origin_line *same = shown;
        while (same < end && strcmp(same->what, what) != 0)
            same++;
        if (same == end && !is_nameless && end < shown + MIN(limit, MOST_ORIGINS))
            *end++ = (struct origin_line){what, 0};
        *(same < end ? &same->count : &other_tasks) += origin->count;
        known += origin->count;
    }
    if (party->queued > 0 && (uint64_t)party->queued > known && !party->queued_are_clients)
        other_tasks += party->queued - known;
    const char *text = "";
    FOR_EACH(each, shown, end - shown)
        text = say_both(arena, text, ", ",
                        say_both(arena, say_number(arena, each->count), " ", each->what));
    return other_tasks && *text
               ? arena_printf(arena, "%s, and %s", text, say_count(arena, other_tasks, "other"))
               : text;
}

/* What the threads do, as a regular verb and what follows it. */
struct action {
    const char *verb, *object;
};

static struct action action_on_pool(struct arena *arena, const struct waiters *waiters,
                                    const char *pool)
{
    const char *what = waiters->count == 1 ? "for a task queued to" : "for tasks queued to";
    if (waiters->awaits == AWAITS_OTHER_POOL)
        what = "for";
    switch (waiters->wait) {
    case WAIT_ROOM:
        what = "for room in the queue of";
        break;
    case WAIT_ALL:
        what = "for all of several tasks of";
        break;
    case WAIT_ANY:
        what = "for any of several tasks of";
        break;
    case WAIT_READ:
    case WAIT_WRITE:
    case WAIT_POLL:
        what = "for an answer from";
        break;
    case WAIT_LOCK:
        what = "for a lock held by";
        break;
    default:
        break;
    }
    /* A timed wait that repeats may be a library's doing, as in folly's Future::get(). */
    return (struct action){waiters->wait == WAIT_SLEEP ? "poll" : "wait",
                           say_both(arena, what, " ", pool)};
}

static struct action action_on_thread(struct arena *arena, const struct waiters *waiters)
{
    const char *thread = arena_printf(arena, "%s %d", thread_kind_names[waiters->awaited_kind],
                                      waiters->awaited_tid);
    if (waiters->awaited_name)
        thread = arena_printf(arena, "%s \"%s\"", thread, say_name(arena, waiters->awaited_name));
    if (waiters->wait == WAIT_LOCK)
        return (struct action){"wait", arena_printf(arena, "for a lock held by %s", thread)};
    const char *until = waiters->wait == WAIT_JOIN ? " to end" : "";
    return (struct action){"wait", arena_printf(arena, "for %s%s", thread, until)};
}

static struct action action_of(struct arena *arena, const struct waiters *waiters)
{
    static const struct action plain[WAIT_KINDS] = {
        [WAIT_RESULT] = {"wait", "for a result"},
        [WAIT_ALL] = {"wait", "for all of several results"},
        [WAIT_ANY] = {"wait", "for any of several results"},
        [WAIT_CONDVAR] = {"wait", "on a condition variable"},
        [WAIT_SEMAPHORE] = {"wait", "on a semaphore"},
        [WAIT_FUTEX] = {"wait", "to be woken"},
        [WAIT_BARRIER] = {"wait", "at a barrier"},
        [WAIT_LOCK] = {"wait", "for a lock"},
        [WAIT_JOIN] = {"wait", "for a thread to end"},
        [WAIT_ROOM] = {"wait", "for room in a full queue"},
        [WAIT_SLEEP] = {"sleep", ""},
        [WAIT_READ] = {"wait", "for input"},
        [WAIT_WRITE] = {"wait", "to write"},
        [WAIT_ACCEPT] = {"wait", "for a connection"},
        [WAIT_POLL] = {"wait", "for I/O"},
        [WAIT_SYSTEM] = {"wait", "in a system call"},
    };
    if (waiters->activity == ACTIVITY_IDLE)
        return (struct action){"wait", "for work"};
    if (waiters->awaits == AWAITS_OWN_POOL)
        return action_on_pool(arena, waiters, "this pool");
    if (waiters->awaits == AWAITS_OTHER_POOL)
        return action_on_pool(
            arena, waiters,
            arena_printf(arena, "pool \"%s\"", say_name(arena, waiters->awaited_name)));
    if (waiters->awaits == AWAITS_THREAD)
        return action_on_thread(arena, waiters);
    if (waiters->awaits == AWAITS_RESOURCE && waiters->wait == WAIT_LOCK)
        return (struct action){"wait", arena_printf(arena, "for the lock \"%s\"",
                                                    say_name(arena, waiters->awaited_name))};
    if (waiters->awaits == AWAITS_RESOURCE)
        return (struct action){"wait", waiters->holds
                                           ? "for another"
                                           : arena_printf(arena, "for one of \"%s\"",
                                                          say_name(arena, waiters->awaited_name))};
    struct action action = plain[waiters->wait];
    if (!action.verb)
        return (struct action){waiters->activity == ACTIVITY_RUNNING ? "run" : "wait", ""};
    if (waiters->repeats)
        action.object = say_both(arena, action.object, " ", "in a loop");
    return action;
}

/* The model tells that a group holds something. What the rest of its party waits for tells what. */
static const char *say_held(struct arena *arena, const struct party *party,
                            const struct waiters *holders)
{
    if (party->is_lock)
        return "it";
    if (party->is_resource || holders->awaits == AWAITS_RESOURCE)
        return "one";
    const struct waiters *others;
    DL_FOREACH(party->waiters, others) {
        if (others->wait == WAIT_LOCK)
            return "a lock";
        if (others->awaits == AWAITS_RESOURCE)
            return arena_printf(arena, "one of \"%s\"", say_name(arena, others->awaited_name));
    }
    return "what others want";
}

const char *say_wait(struct arena *arena, const struct party *party, const struct waiters *waiters,
                     bool past)
{
    struct action action = action_of(arena, waiters);
    const char *ending = waiters->count == 1 ? "s" : "";
    const char *verb = past ? "waited" : say_both(arena, action.verb, "", ending);
    const char *text = say_both(arena, verb, " ", action.object);
    if (waiters->holds)
        text =
            arena_printf(arena, "hold%s %s and %s", ending, say_held(arena, party, waiters), text);
    return waiters->detail ? arena_printf(arena, "%s (%s)", text, say_prose(arena, waiters->detail))
                           : text;
}
