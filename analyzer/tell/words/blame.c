/* Only names tell a wrapper from a task. In doubt the inner frame keeps the mark: its callers are
 * shown below it anyway. */
#include "tell/words/blame.h"

#include "base/macros.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <utlist.h>

enum { LONGEST_WORD = 24, MOST_WRAPPERS = 3 };

/* Each list has a space on both sides of every word. */
static const char waits[] = " wait await sleep msleep usleep lock acquire submit enqueue ";
static const char waits_on_a_primitive[] = " get join result pop take push put post recv receive ";
static const char primitives[] =
    " future promise task thread queue channel chan pool threadpool executor ";
static const char modifiers[] = " all any one for until timed timeout blocking sync done idle "
                                "ns us ms s sec secs seconds millis ";
static const char handlers[] = " on handle do ";
static const char prepositions[] = " under with without while "; /* reload_under_lock reloads */
static const char dispatchers[] = " worker work loop thread dispatch ";

/* Takes the next word of an identifier in any style, as " word ". Skips template arguments. */
static bool next_word(const char **name, char word[LONGEST_WORD])
{
    const char *at = *name;
    for (int depth = 0; *at && (depth > 0 || !isalpha((unsigned char)*at)); at++)
        depth += (*at == '<') - (*at == '>');
    const char *start = at;
    while (isalpha((unsigned char)*at) &&
           !(at > start && isupper((unsigned char)*at) && islower((unsigned char)at[-1])))
        at++;
    *name = at;
    snprintf(word, LONGEST_WORD, " %.*s ", (int)(at - start), start);
    return at > start;
}

static bool is_wrapper(const struct frame *frame)
{
    bool ends_in_wait = false, names_primitive = false, is_task = false;
    char word[LONGEST_WORD];
    for (const char *rest = frame->function ?: ""; next_word(&rest, word);) {
        if (!strcasestr(modifiers, word))
            ends_in_wait = strcasestr(waits, word) ||
                           (names_primitive && strcasestr(waits_on_a_primitive, word));
        names_primitive |= strcasestr(primitives, word) != NULL;
        is_task |= strcasestr(handlers, word) || strcasestr(prepositions, word);
    }
    return ends_in_wait && !is_task;
}

/* What a pool's own loop calls is a task, whatever its name. */
static bool may_take_blame(const struct frame *caller)
{
    if (caller->library || !caller->function)
        return false;
    char word[LONGEST_WORD];
    for (const char *rest = caller->function; next_word(&rest, word);)
        if (strcasestr(dispatchers, word))
            return is_wrapper(caller);
    return true;
}

const struct frame *blamed_frame(const struct stack *stack)
{
    const struct frame *frame = stack_culprit(stack);
    if (!frame || frame->library)
        return frame;
    const struct frame *outermost = &stack->frames[stack->depth - 1];
    for (int skipped = 0; skipped < MOST_WRAPPERS && frame < outermost; skipped++, frame++)
        if (!is_wrapper(frame) || !may_take_blame(frame + 1))
            break;
    return frame;
}

bool waiters_include(const struct waiters *waiters, pid_t tid)
{
    FOR_EACH(member, waiters->tids, waiters->count)
        if (*member == tid)
            return true;
    return false;
}

bool party_waits_for_a_lock(const struct party *party)
{
    const struct waiters *waiters;
    DL_FOREACH(party->waiters, waiters)
        if (waiters->wait == WAIT_LOCK)
            return true;
    return false;
}

/* A lock that is a bare futex, as Rust's is, shows only in the name of the call. */
static bool takes_a_lock(const struct waiters *waiters, const struct frame *caller)
{
    if (waiters->wait != WAIT_FUTEX || caller == waiters->stack->frames)
        return waiters->wait == WAIT_LOCK;
    char word[LONGEST_WORD];
    bool ends_in_lock = false;
    for (const char *rest = caller[-1].function ?: ""; next_word(&rest, word);)
        ends_in_lock = strcasecmp(word, " lock ") == 0;
    return ends_in_lock;
}

const struct frame *reentering_frame(const struct waiters *waiters)
{
    const struct frame *inner = blamed_frame(waiters->stack);
    if (!inner || inner->library || !inner->function || !takes_a_lock(waiters, inner))
        return NULL;
    if (waiters->awaited_tid && !waiters_include(waiters, waiters->awaited_tid))
        return NULL; /* the lock is known to be another thread's */
    const struct frame *end = waiters->stack->frames + waiters->stack->depth;
    for (const struct frame *outer = inner + 1; outer < end; outer++)
        if (outer[-1].library && outer->function && outer->line != inner->line &&
            strcmp(outer->function, inner->function) == 0)
            return outer;
    return NULL;
}

bool owns_awaited_lock(const struct finding *finding, const struct waiters *waiters)
{
    const struct waiters *first = finding->parties->waiters;
    return first && first->wait == WAIT_LOCK && waiters_include(waiters, first->awaited_tid);
}

/* Those who queue for a lock are innocent: its owner must change. */
static const struct waiters *lock_owner(const struct finding *finding)
{
    const struct waiters *waiters, *first = finding->parties->waiters;
    if (finding->cause == CAUSE_LOCK_CYCLE || !first || first->wait != WAIT_LOCK)
        return NULL;
    if (first->pinned && finding->kind == FINDING_DEADLOCK)
        return NULL; /* they keep the owner from running */
    const struct party *party;
    DL_FOREACH(finding->parties, party)
        DL_FOREACH(party->role == ROLE_VICTIM ? NULL : party->waiters, waiters)
            if (waiters->wait != WAIT_LOCK && blamed_frame(waiters->stack) &&
                (finding->cause == CAUSE_LOCK || waiters->holds ||
                 owns_awaited_lock(finding, waiters)))
                return waiters;
    return NULL;
}

/* A resource that no thread holds has leaked, most likely where it is borrowed again and again. */
static const struct waiters *borrowers(const struct finding *finding)
{
    const struct party *party;
    const struct waiters *waiters;
    DL_FOREACH(finding->parties, party)
        DL_FOREACH(party->waiters, waiters)
            if (waiters->awaits == AWAITS_RESOURCE && waiters->awaited_id == finding->parties->id)
                return waiters;
    return NULL;
}

/* A cycle through several processes may run only through a runtime's threads, which act for it. */
static const struct waiters *program_behind_cycle(const struct finding *finding)
{
    const struct party *party;
    const struct waiters *waiters;
    DL_FOREACH(finding->chain_is_cycle && !guilty_step(finding) ? finding->parties : NULL, party)
        DL_FOREACH(party->role == ROLE_PARTNER ? party->waiters : NULL, waiters)
            if (blamed_frame(waiters->stack) && !blamed_frame(waiters->stack)->library)
                return waiters;
    return NULL;
}

const struct waiters *guilty_waiters(const struct finding *finding)
{
    const struct waiters *waiters, *first = finding->parties->waiters;
    DL_FOREACH(first, waiters)
        if (reentering_frame(waiters))
            return waiters;
    const struct waiters *owner = lock_owner(finding) ?: program_behind_cycle(finding);
    if (owner)
        return owner;
    DL_FOREACH(first, waiters)
        if (blamed_frame(waiters->stack))
            return waiters;
    return first ?: borrowers(finding);
}

/* 2 for code whose source is known, which is likelier the user's than a packaged server's. */
static int rank_of(const struct step *step)
{
    const struct frame *frame = step && step->waiters ? blamed_frame(step->waiters->stack) : NULL;
    if (!frame || frame->library || !frame->function)
        return 0;
    return frame->line > 0 && frame->file && *frame->file != '<' ? 2 : 1; /* as in "<string>" */
}

const struct step *guilty_step(const struct finding *finding)
{
    const struct step *step, *guilty = NULL;
    /* The last is guilty. But every line of a cycle is as guilty as the next, so there the first.
     */
    DL_FOREACH(finding->chain, step)
        if (rank_of(step) && rank_of(step) >= rank_of(guilty) + finding->chain_is_cycle)
            guilty = step;
    return guilty;
}

const struct frame *finding_culprit(const struct finding *finding)
{
    const struct step *step = guilty_step(finding);
    const struct waiters *guilty = guilty_waiters(finding);
    const struct frame *frame = guilty ? blamed_frame(guilty->stack) : NULL;
    if (step && (step != finding->chain || !frame || frame->library || finding->parties->pid ||
                 step->pid != finding->pid))
        return blamed_frame(step->waiters->stack);
    if (!frame || !frame->library)
        return frame;
    /* The threads of a runtime that is not read say nothing of its requests. */
    if (finding->cause == CAUSE_CLIENTS)
        return NULL;
    /* An address in a program that somebody else has built tells an operator nothing. */
    for (const struct frame *outer = frame; outer < guilty->stack->frames + guilty->stack->depth;
         outer++)
        if (outer->function && outer->module == frame->module)
            return outer;
    return frame;
}
