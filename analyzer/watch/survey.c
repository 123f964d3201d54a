#include "watch/survey.h"

#include "base/clock.h"
#include "base/macros.h"
#include "base/task_stat.h"
#include "watch/schedule.h"

enum {
    PASS_PERIOD_MS = 1000,
    PASSES_PER_LISTING = 30,
    NEWCOMER_NS = 10000000, /* a new process ranks with a change of at least this */
    QUIET_NS = 500000,      /* in a pass: a few timers, and no work */
    /* So many new looks are under way at a time, which bounds the memory. A machine with no more
     * candidates than this has each of them looked at. */
    BATCH = 16,
    /* A calm process is known for one within this time. */
    FIRST_VERDICT_MS = 1000,
    /* After this a process that has run gets a look, whatever its signature. */
    LOOK_LIFE_MS = 300000,
    /* To keep a server whose clients often wait costs less than to get to know it again. */
    SERVER_KEPT_MS = 30000,
    TURNS_US = 1000, /* in a pass, for signing processes in turn: enough for some thirty */
    /* Some programs wait in ever new places. After a few looks, their turns earn one a minute. */
    TURN_LOOK_MS = 60000,
    TURNS_ADVANCE_MS = 3 * TURN_LOOK_MS,
    MOST_SIGNATURES = 1 << 16,
    /* poolwatch as a whole earns 0.4% of a core, and can save up a minute's worth. It can owe only
     * a few seconds' worth, so that the cost of one incident does not hide the next. */
    CREDIT_US_PER_S = 4000,
    MOST_CREDIT_US = 60 * CREDIT_US_PER_S,
    MOST_DEBT_US = 5 * CREDIT_US_PER_S,
};

struct surveyed {
    pid_t pid;
    uint64_t cpu_ns, signed_cpu_ns;
    uint64_t usual_ns;    /* between two passes, of late */
    uint64_t change_ns;   /* the most by which it has changed since it was signed */
    uint64_t unsigned_ns; /* that it has run since it was signed, up to QUIET_NS in a pass */
    uint64_t signature;
    struct wait_history history;
    int64_t paid_ms; /* by when the looks that its turns have led to will have been earned */
    int64_t adopted_ms, awaited_ms; /* the last is when a client was seen to wait */
    struct watch_totals counted;    /* when it was last released */
    size_t seen_in_pass;            /* the first */
    bool is_first_sight, has_changed_pace, is_pending, is_held, is_refused;
};

struct signature {
    int64_t tried_ms; /* when the first process that had it was adopted */
    int64_t calm_ms;  /* the same for the first that was let go with it */
    bool is_calm;
};

static void forget(void *process)
{
    wait_history_clear(&((struct surveyed *)process)->history);
}

void survey_deinit(struct survey *survey)
{
    id_table_clear(&survey->clients.unread, NULL);
    id_table_clear(&survey->processes, forget);
    id_table_clear(&survey->signatures, NULL);
    id_table_clear(&survey->calm_places, NULL);
}

static int64_t credit_us(struct survey *survey)
{
    int64_t spent_us = spent_cpu_us();
    survey->credit_us = MAX(survey->credit_us - (spent_us - survey->spent_us), -MOST_DEBT_US);
    survey->spent_us = spent_us;
    return survey->credit_us;
}

/* False if it has ended, or its id is another's by now. */
static bool note_pace(struct surveyed *process)
{
    enum { CHANGE_FACTOR = 4 }; /* more than a timer's or a steady load's unevenness */
    uint64_t cpu_ns = machine_cpu_ns(process->pid);
    if (!cpu_ns || cpu_ns < process->cpu_ns)
        return false;
    uint64_t used_ns = cpu_ns - process->cpu_ns, usual_ns = process->usual_ns;
    /* One that was quiet may have run and stopped again since, so a rise counts as a fall does. */
    bool has_changed = MIN(used_ns, usual_ns) < MAX(used_ns, usual_ns) / CHANGE_FACTOR;
    /* What it did before it was signed is no news. */
    uint64_t change_ns = MIN(MAX(used_ns, usual_ns), cpu_ns - process->signed_cpu_ns);
    if (!process->cpu_ns)
        change_ns = MAX(change_ns, NEWCOMER_NS);
    process->change_ns = MAX(process->change_ns, has_changed ? change_ns : 0);
    process->usual_ns = has_changed ? used_ns : MAX(used_ns, usual_ns / 2);
    process->unsigned_ns += MIN(used_ns, QUIET_NS);
    process->cpu_ns = cpu_ns;
    return true;
}

static void list_processes(struct survey *survey)
{
    SCOPED_PIDS(pids);
    /* The short way trusts /proc/loadavg, which a container may fake. */
    if (!machine_new_processes(survey->newest_ids, &pids) ||
        survey->passes % PASSES_PER_LISTING == 0)
        machine_processes(&pids);
    pid_t own = getpid();
    for (const pid_t *pid = NULL; (pid = utarray_next(&pids, pid));)
        if (*pid != own)
            ID_TABLE_GET(&survey->processes, *pid, struct surveyed)->pid = *pid;
    for (struct surveyed *each = id_table_next(&survey->processes, NULL), *next; each;
         each = next) {
        next = id_table_next(&survey->processes, each);
        /* The kernel adds up all its threads, so one that is quiet is asked every other time. */
        bool is_skipped =
            each->cpu_ns && each->usual_ns < QUIET_NS && (each->pid + survey->passes) % 2;
        if (!each->cpu_ns) /* most have ended by the next pass, and need never be signed */
            each->seen_in_pass = survey->passes;
        if (!is_skipped && !note_pace(each))
            id_table_remove(&survey->processes, each->pid, forget);
    }
}

static void sign(struct survey *survey, struct surveyed *process)
{
    /* After a change every thread counts, since a process that has hung is not signed again. */
    if (process->change_ns) {
        forget(process);
        process->signed_cpu_ns = process->cpu_ns;
    }
    process->is_first_sight = process->signature < SIGNATURE_FIRST;
    process->signature =
        machine_wait_signature(process->pid, &process->history, &survey->calm_places);
    process->has_changed_pace = process->change_ns;
    process->change_ns = process->unsigned_ns = 0;
    process->is_refused |= process->signature == SIGNATURE_REFUSED;
    process->is_pending = process->signature >= SIGNATURE_FIRST && !process->is_refused;
}

/* The one whose pace has changed most, or for a turn the one that has been busy for longest. */
static struct surveyed *next_to_sign(const struct survey *survey, bool is_turn, int64_t now_ms)
{
    struct surveyed *best = NULL;
    uint64_t best_ns = 0;
    ID_TABLE_FOR_EACH(struct surveyed, each, &survey->processes) {
        uint64_t rank_ns = is_turn ? each->unsigned_ns : each->change_ns;
        bool is_paused = is_turn && each->paid_ms - now_ms > TURNS_ADVANCE_MS;
        if (rank_ns > best_ns && !is_paused && !each->is_held && !each->is_refused &&
            each->seen_in_pass != survey->passes) {
            best = each;
            best_ns = rank_ns;
        }
    }
    return best;
}

/* The greatest change is seen to even with no credit, and the turns have a share of their own. */
static void sign_some(struct survey *survey, int64_t now_ms)
{
    struct surveyed *process;
    for (int count = 0; count < BATCH && (!count || credit_us(survey) > 0) &&
                        (process = next_to_sign(survey, false, now_ms));) {
        sign(survey, process);
        count += process->signature != SIGNATURE_ONE_THREAD;
    }
    int64_t until_us = spent_cpu_us() + TURNS_US;
    while (spent_cpu_us() < until_us && (process = next_to_sign(survey, true, now_ms)))
        sign(survey, process);
}

static bool adopt(struct survey *survey, struct surveyed *process, int64_t now_ms)
{
    struct error error;
    struct task_stat stat;
    process->is_pending = false;
    if (process->is_held || process->is_refused)
        return false;
    process->is_held = watcher_adopt(survey->watcher, process->pid, &error);
    if (process->is_held) {
        survey->looked_at += !process->adopted_ms;
        process->adopted_ms = now_ms;
        watcher_discount(survey->watcher, process->counted);
        process->counted = (struct watch_totals){0};
    } else if (task_stat_read(process->pid, &stat) && !task_stat_process_ended(&stat)) {
        process->is_refused = true;
        if (process->awaited_ms)
            survey->listener.caveat(survey->listener.context, process->pid, stat.name,
                                    &(struct caveat){.text = error.message, .blind = true});
    }
    return process->is_held;
}

static bool adopt_the_awaited(struct survey *survey, int64_t now_ms)
{
    SCOPED_PIDS(pids);
    survey->hidden_listeners = machine_waited_for(&survey->clients, &pids);
    bool any = false;
    for (const pid_t *pid = NULL; (pid = utarray_next(&pids, pid));) {
        struct surveyed *process = id_table_find(&survey->processes, *pid);
        if (process) {
            process->awaited_ms = now_ms;
            watcher_hurry(survey->watcher, *pid);
            any |= adopt(survey, process, now_ms);
        }
    }
    return any;
}

static bool make_pass(struct survey *survey, int64_t now_ms)
{
    list_processes(survey);
    bool any = adopt_the_awaited(survey, now_ms);
    if (survey->passed_ms) {
        int64_t earned_us = (now_ms - survey->passed_ms) * CREDIT_US_PER_S / 1000;
        survey->credit_us = MIN(credit_us(survey) + earned_us, MOST_CREDIT_US);
        sign_some(survey, now_ms);
    } else {
        ID_TABLE_FOR_EACH(struct surveyed, each, &survey->processes)
            if (!each->is_held)
                sign(survey, each);
    }
    if (id_table_count(&survey->signatures) > MOST_SIGNATURES)
        id_table_clear(&survey->signatures, NULL);
    if (id_table_count(&survey->calm_places) > MOST_SIGNATURES)
        id_table_clear(&survey->calm_places, NULL);
    survey->passed_ms = now_ms;
    survey->passes++;
    return any;
}

static struct signature *signature_of(struct survey *survey, const struct surveyed *process)
{
    return ID_TABLE_GET(&survey->signatures, process->signature, struct signature);
}

/* Only threads that have stayed put since before the look teach anything: a stall may have ended
 * just before it, or have begun just after. And a change takes two looks in separate passes,
 * because a pool that has just hung is calm until work queues up. */
static void learn_from(struct survey *survey, struct surveyed *process)
{
    process->signature =
        machine_wait_signature(process->pid, &process->history, &survey->calm_places);
    struct signature *signature = signature_of(survey, process);
    signature->calm_ms = signature->calm_ms ?: process->adopted_ms;
    if (process->is_first_sight || process->adopted_ms - signature->calm_ms > PASS_PERIOD_MS / 2) {
        signature->is_calm = true;
        wait_history_teach(&process->history, &survey->calm_places);
    }
}

/* Returns how many still await their first verdict. */
static int release_the_calm(struct survey *survey, int64_t now_ms)
{
    int undecided = 0;
    ID_TABLE_FOR_EACH(struct surveyed, each, &survey->processes) {
        each->is_held = each->is_held && watcher_watches(survey->watcher, each->pid);
        if (each->is_held && each->change_ns) {
            watcher_hurry(survey->watcher, each->pid);
            each->change_ns = 0;
        }
        if (!each->is_held || (each->awaited_ms && now_ms - each->awaited_ms < SERVER_KEPT_MS))
            continue;
        if (watcher_is_calm(survey->watcher, each->pid)) {
            learn_from(survey, each);
            each->counted = watcher_release(survey->watcher, each->pid);
            each->is_held = false;
        }
        undecided += each->is_held && now_ms - each->adopted_ms < FIRST_VERDICT_MS;
    }
    return undecided;
}

static bool adopt_the_unfamiliar(struct survey *survey, int room, int64_t now_ms)
{
    bool any = false;
    ID_TABLE_FOR_EACH(struct surveyed, each, &survey->processes) {
        if (!each->is_pending || room <= 0)
            continue;
        struct signature *signature = signature_of(survey, each);
        bool is_due = survey->looked_at < BATCH && !each->adopted_ms;
        /* Work can queue up, and a coroutine can hang, with no thread changing its place. */
        bool is_stale = now_ms - (each->adopted_ms ?: signature->tried_ms) > LOOK_LIFE_MS;
        is_due |= (is_stale || each->has_changed_pace) && credit_us(survey) > MOST_CREDIT_US / 2;
        if (!is_due && (signature->is_calm || each->signature == each->history.program))
            each->is_pending = false;
        /* Until the first that had this signature has its verdict, the others wait. */
        if (!each->is_pending ||
            (!is_due && signature->tried_ms && now_ms - signature->tried_ms < FIRST_VERDICT_MS) ||
            !adopt(survey, each, now_ms))
            continue;
        signature->tried_ms = signature->tried_ms ?: now_ms;
        if (!each->has_changed_pace)
            each->paid_ms = MAX(each->paid_ms, now_ms) + TURN_LOOK_MS;
        any = true;
        room--;
    }
    return any;
}

int64_t survey_due_in_ms(const struct survey *survey)
{
    return MAX(survey->passed_ms + PASS_PERIOD_MS - monotonic_ms(), 0);
}

bool survey_tend(struct survey *survey)
{
    int64_t now_ms = monotonic_ms();
    bool is_due = !survey->passed_ms || (survey->repeats && !survey_due_in_ms(survey));
    bool any = is_due && make_pass(survey, now_ms);
    now_ms = monotonic_ms();
    return adopt_the_unfamiliar(survey, BATCH - release_the_calm(survey, now_ms), now_ms) || any;
}

struct survey_totals survey_totals(const struct survey *survey)
{
    struct survey_totals totals = {0};
    ID_TABLE_FOR_EACH(const struct surveyed, each, &survey->processes) {
        totals.refused += each->is_held && watcher_is_locked_out(survey->watcher, each->pid);
        if (each->adopted_ms || watcher_watches(survey->watcher, each->pid))
            continue;
        totals.pending += each->is_pending;
        totals.refused += each->is_refused;
        totals.skipped += !each->is_pending && !each->is_refused;
    }
    return totals;
}
