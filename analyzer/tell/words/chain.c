#include "tell/words/chain.h"

#include "tell/words/blame.h"
#include "tell/words/fold.h"
#include "tell/words/names.h"
#include "tell/words/sentences.h"
#include "tell/words/servers.h"
#include "tell/words/terms.h"

#include <string.h>

static const char *say_program(struct arena *arena, const char *program, const char *script)
{
    bool is_news = script && (!program || strcmp(program, script) != 0);
    return say_both(arena, say_name(arena, program), " ", is_news ? say_name(arena, script) : "");
}

static const char *say_pid(struct arena *arena, pid_t pid, const struct process_identity *identity)
{
    return identity->among_machines && identity->machine
               ? arena_printf(arena, "pid %d on %s", pid, say_name(arena, identity->machine))
               : arena_printf(arena, "pid %d", pid);
}

const char *say_identity(struct arena *arena, const char *program, pid_t pid,
                         const struct process_identity *identity)
{
    const char *where = say_pid(arena, pid, identity);
    if (identity->pod)
        where = arena_printf(arena, "%s, pod %s", where, say_name(arena, identity->pod));
    else if (identity->container)
        where =
            arena_printf(arena, "%s, container %s", where, say_name(arena, identity->container));
    else if (identity->unit)
        where = arena_printf(arena, "%s, unit %s", where, say_name(arena, identity->unit));
    const char *text =
        arena_printf(arena, "%s (%s)", say_program(arena, program, identity->script), where);
    return identity->title
               ? arena_printf(arena, "%s \"%s\"", text, say_prose(arena, identity->title))
               : text;
}

static const char *say_owner(struct arena *arena, const struct step *step)
{
    return arena_printf(arena, "%s (%s)", say_program(arena, step->program, step->identity.script),
                        say_pid(arena, step->pid, &step->identity));
}

static const char *say_link(struct arena *arena, const struct step *step)
{
    const char *address = say_name(arena, step->address);
    switch (step->link) {
    case LINK_FILE_LOCK:
        return arena_printf(arena, "for the lock on %s", address);
    case LINK_CHILD:
        return "for a child process";
    case LINK_PIPE:
        return arena_printf(arena, "to %s %s",
                            step->waiters && step->waiters->wait == WAIT_WRITE ? "write to"
                                                                               : "read",
                            step->address ? address : "a pipe");
    default:
        return arena_printf(arena, "for %s", step->address ? address : "a socket");
    }
}

const char *say_step(struct arena *arena, const struct step *step)
{
    const struct waiters *waiters = step->waiters;
    if (step->links_are_quiet)
        return arena_printf(arena, "%s wait for its few connections to %s",
                            say_count(arena, step->clients, "client"),
                            say_name(arena, step->address));
    if (!waiters && step->links)
        return arena_printf(arena, "%s passed on, which wait%s %s",
                            say_count(arena, step->links, "request"), step->links == 1 ? "s" : "",
                            say_link(arena, step));
    if (!waiters)
        return step->clients ? "no thread is seen to work on a request" : "";
    const char *noun =
        waiters->thread_kind || !step->pool ? thread_kind_names[waiters->thread_kind] : "worker";
    struct party party = {0};
    struct waiters plain = *waiters;
    plain.holds = false;
    const char *what = step->links
                           ? arena_printf(arena, "wait%s %s", waiters->count == 1 ? "s" : "",
                                          say_link(arena, step))
                           : say_wait(arena, &party, &plain, false);
    const char *text = say_both(arena, say_count(arena, waiters->count, noun), " ", what);
    return say_both(arena, text, " in ", say_named_site(arena, waiters->stack));
}

const struct step *last_step(const struct finding *finding)
{
    return finding->chain ? finding->chain->prev : NULL;
}

/* The step that has the lock, or should read the pipe, that the one before waits for; or NULL. What
 * it does meanwhile matters less than that it is in the way. */
static const struct step *step_in_the_way(const struct finding *finding)
{
    const struct step *holder = NULL;
    for (const struct step *step = finding->chain; step && step->next; step = step->next) {
        bool writes = step->waiters && step->waiters->wait == WAIT_WRITE;
        if (step->link == LINK_FILE_LOCK || (step->link == LINK_PIPE && writes))
            holder = step->next;
    }
    return holder;
}

const char *say_beyond(const struct finding *finding)
{
    static const char *const ends[LINK_ENDS] = {
        [END_UNKNOWN] = "that is in a process which could not be found or may not be read",
        [END_LOCAL] = "that is in a process which this watch may not read",
        [END_REMOTE] = "that is on another machine",
        [END_NOBODY] = "no process has the other end",
    };
    const struct step *last = last_step(finding);
    if (finding->chain_is_cycle)
        return "that leads back to a process above, and closes a cycle";
    return last && last->links ? ends[last->end] : "";
}

const char *say_chain_headline(struct arena *arena, const struct finding *finding)
{
    const struct step *first = finding->chain, *last = last_step(finding);
    if (first == last)
        return "";
    /* In a longer chain, the cycle may take in more than its last two. */
    if (finding->chain_is_cycle)
        return arena_printf(arena,
                            last->prev == first
                                ? "%s and %s are waiting on each other"
                                : "the waits go round in a cycle, through %s and %s",
                            say_owner(arena, last->prev), say_owner(arena, last));
    const char *plight = finding->kind == FINDING_SATURATION ? "cannot keep up" : "is held up";
    return arena_printf(arena, "%s %s, and the waits lead to %s",
                        say_program(arena, first->program, first->identity.script), plight,
                        say_owner(arena, step_in_the_way(finding) ?: last));
}

bool chain_ends_in_lock(const struct finding *finding)
{
    return finding->neighbours || step_in_the_way(finding) ||
           (finding->chain && finding->cause == CAUSE_PILE_UP && !finding->chain->links);
}

static const char *advise_on_holder(struct arena *arena, const struct step *holder)
{
    const struct step *before = holder->prev;
    const char *peer = say_owner(arena, holder), *address = say_name(arena, before->address);
    if (before->link == LINK_FILE_LOCK)
        return arena_printf(arena, "%s holds the lock on %s: end it, or have it let go sooner",
                            peer, address);
    return arena_printf(arena, "%s does not read %s: restart it, or write elsewhere", peer,
                        before->address ? address : "its pipe");
}

/* One that waits there too, and keeps clients of its own waiting, is another victim. */
static const struct step *likeliest_holder(const struct step *neighbours)
{
    const struct step *likeliest = NULL;
    for (const struct step *each = neighbours; each; each = each->next)
        if (!each->clients && (!likeliest || (each->waiters && !likeliest->waiters)))
            likeliest = each;
    return likeliest;
}

static const char *advise_on_neighbour(struct arena *arena, const struct step *likeliest)
{
    if (!likeliest)
        return "find what holds the lock that these wait for, such as an open transaction, and "
               "end it";
    return arena_printf(arena, "look at %s, which may hold what these wait for",
                        say_owner(arena, likeliest));
}

const char *say_chain_fix(struct arena *arena, const struct finding *finding)
{
    const struct step *last = last_step(finding), *guilty = guilty_step(finding);
    if (!last)
        return "";
    const char *place =
        guilty
            ? arena_printf(arena, "at %s, ", say_place(arena, blamed_frame(guilty->waiters->stack)))
            : "";
    if (finding->chain_is_cycle)
        return arena_printf(arena,
                            "%sdo not wait for a process that may be waiting for this one: "
                            "pass it what it needs, or serve its call on another pool",
                            place);
    if (step_in_the_way(finding))
        return advise_on_holder(arena, step_in_the_way(finding));
    const struct step *holder = likeliest_holder(finding->neighbours);
    if (holder || (finding->cause == CAUSE_PILE_UP && last == finding->chain && !last->links))
        return say_both(arena, advise_on_neighbour(arena, holder), "; ",
                        say_lock_timeout(arena, last->program));
    /* A deadlock within the last process has a fix of its own. */
    if ((guilty && guilty == finding->chain) || (finding->kind == FINDING_DEADLOCK && !last->links))
        return "";
    if (guilty == last && !last->links && blamed_frame(guilty->waiters->stack)->line > 0)
        return arena_printf(arena, "%smake this faster, since all before it wait for it", place);
    if (last->links)
        return arena_printf(arena,
                            "%slook at what serves %s next, and give the calls to it a timeout",
                            place, last->address ? say_name(arena, last->address) : "these");
    if (last == finding->chain)
        return "";
    return arena_printf(arena, "make %s answer sooner, and give the calls to it a timeout",
                        say_owner(arena, last));
}
