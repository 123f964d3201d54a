#include "tell/metrics.h"

#include "base/hash.h"
#include "base/id_table.h"
#include "base/macros.h"
#include "tell/fingerprint.h"
#include "tell/pool_states.h"
#include "tell/scratch.h"
#include "tell/words/escape.h"
#include "tell/words/load.h"
#include "tell/words/names.h"
#include "tell/words/sentences.h"
#include "tell/words/terms.h"

#include <inttypes.h>
#include <libiberty/libiberty.h>
#include <utlist.h>

struct listener_state {
    char *address; /* as a label */
    int unread, unanswered;
    int64_t longest_ms;
};

struct process_metrics {
    pid_t pid;
    char *labels;
    bool blind;
    bool unexplained; /* its clients wait, for no reason that can be seen */
    struct pool_states states;
    struct listener_state *listeners;
    size_t listener_count;
    UT_hash_handle hh;
};

struct open_finding {
    uint64_t episode;
    pid_t pid;
    enum finding_kind kind;
    char *labels;
};

struct metrics {
    char *service, *labels;
    bool ended, is_agent;
    size_t surveyed, unreadable;
    struct id_table open; /* of struct open_finding, by episode */
    struct process_metrics *processes;
    uint64_t findings[FINDING_KINDS], recoveries;
};

static const char *as_label(struct arena *arena, const char *text)
{
    return replaced(arena, text, "\\\"", (const char *[]){"\\\\", "\\\""});
}

/* Appends a label, unless it has no value. */
static const char *with(struct arena *arena, const char *labels, const char *name,
                        const char *value)
{
    return value ? arena_printf(arena, "%s,%s=\"%s\"", labels, name,
                                as_label(arena, say_name(arena, value)))
                 : labels;
}

/* What stays the same when a worker is replaced. */
static const char *workload_labels(struct arena *arena, const struct metrics *metrics,
                                   const char *program, const struct process_identity *identity)
{
    const char *labels = with(arena, metrics->service, "machine", identity->machine);
    labels = with(arena, labels, "program", program ?: "?");
    labels = with(arena, labels, "script", identity->script);
    labels = with(arena, labels, "unit", identity->container ? NULL : identity->unit);
    labels = with(arena, labels, "container", identity->pod ? NULL : identity->container);
    return with(arena, labels, "pod", identity->pod);
}

struct metrics *metrics_create(const char *service)
{
    SCRATCH(arena);
    struct metrics *metrics = XCNEW(struct metrics);
    metrics->service = xasprintf("service=\"%s\"", as_label(arena, printable(arena, service)));
    metrics->labels = xstrdup(metrics->service);
    return metrics;
}

void metrics_speak_for_machine(struct metrics *metrics, const char *machine)
{
    SCRATCH(arena);
    free(metrics->labels);
    metrics->labels = xstrdup(with(arena, metrics->service, "machine", machine));
    metrics->is_agent = true;
}

void metrics_note_survey(struct metrics *metrics, size_t processes, size_t unreadable)
{
    metrics->surveyed = processes;
    metrics->unreadable = unreadable;
}

static void release_finding(void *entry)
{
    free(((struct open_finding *)entry)->labels);
}

void metrics_note_end(struct metrics *metrics)
{
    while (metrics->processes)
        metrics_note_departure(metrics, metrics->processes->pid);
    id_table_clear(&metrics->open, release_finding);
    metrics->surveyed = metrics->unreadable = 0;
    metrics->ended = true;
}

void metrics_destroy(struct metrics *metrics)
{
    if (!metrics)
        return;
    metrics_note_end(metrics);
    free(metrics->service);
    free(metrics->labels);
    free(metrics);
}

static struct process_metrics *find(const struct metrics *metrics, pid_t pid)
{
    struct process_metrics *process;
    HASH_FIND_INT(metrics->processes, &pid, process);
    return process;
}

static struct process_metrics *find_or_add(struct metrics *metrics, pid_t pid, const char *program,
                                           const struct process_identity *identity)
{
    struct process_metrics *process = find(metrics, pid);
    if (!process) {
        process = xcalloc(1, sizeof *process);
        process->pid = pid;
        HASH_ADD_INT(metrics->processes, pid, process);
    }
    SCRATCH(arena); /* the program changes with an exec */
    free(process->labels);
    process->labels = xstrdup(
        metrics->is_agent ? workload_labels(arena, metrics, program, identity)
                          : with(arena, arena_printf(arena, "%s,pid=\"%d\"", metrics->service, pid),
                                 "program", program ?: "?"));
    return process;
}

static void set_listeners(struct process_metrics *process, const struct waiting_clients *list)
{
    FOR_EACH(listener, process->listeners, process->listener_count)
        free(listener->address);
    free(process->listeners);
    const struct waiting_clients *clients;
    DL_COUNT(list, clients, process->listener_count);
    process->listeners = list ? XNEWVEC(struct listener_state, process->listener_count) : NULL;
    SCRATCH(arena);
    struct listener_state *next = process->listeners;
    DL_FOREACH(list, clients)
        *next++ = (struct listener_state){
            xstrdup(as_label(arena, printable(arena, clients->address))), clients->unread,
            clients->unanswered, longest_client_wait_ms(clients)};
}

void metrics_note_overview(struct metrics *metrics, const struct overview *overview)
{
    struct process_metrics *process =
        find_or_add(metrics, overview->pid, overview->program, &overview->identity);
    pool_states_note_overview(&process->states, overview);
    set_listeners(process, overview->clients);
    process->blind = false;
    const struct caveat *caveat;
    /* Where only its runtime cannot be read, trouble still shows as a finding. */
    DL_FOREACH(overview->caveats, caveat)
        process->blind |= caveat->blind && !caveat->threads_seen;
}

static uint64_t episode_of(const struct finding *finding)
{
    return finding->episode ?: hash_number(finding->parties->id, finding->pid);
}

static void open_finding(struct metrics *metrics, const struct finding *finding)
{
    SCRATCH(arena);
    const char *culprit = strstr(say_gist(arena, finding), " in ") + strlen(" in ");
    const char *labels = workload_labels(arena, metrics, finding->program, &finding->identity);
    labels = with(arena, labels, "kind", kind_names[finding->kind]);
    labels = with(arena, labels, "fingerprint", fingerprint_of(finding).text);
    labels = with(arena, labels, "culprit", culprit);
    struct open_finding *open =
        ID_TABLE_GET(&metrics->open, episode_of(finding), struct open_finding);
    free(open->labels);
    *open =
        (struct open_finding){episode_of(finding), finding->pid, finding->kind, xstrdup(labels)};
}

void metrics_note_finding(struct metrics *metrics, const struct finding *finding)
{
    metrics->findings[finding->kind]++;
    if (finding->kind == FINDING_HAZARD) /* which may be a dead process's last word */
        return;
    struct process_metrics *process =
        find_or_add(metrics, finding->pid, finding->program, &finding->identity);
    open_finding(metrics, finding);
    process->unexplained |= finding->cause == CAUSE_CLIENTS;
    pool_states_note_finding(&process->states, finding);
}

void metrics_note_recovery(struct metrics *metrics, const struct recovery *recovery)
{
    metrics->recoveries++;
    id_table_remove(&metrics->open, episode_of(recovery->finding), release_finding);
    struct process_metrics *process = find(metrics, recovery->finding->pid);
    if (!process)
        return;
    if (recovery->finding->cause == CAUSE_CLIENTS)
        process->unexplained = false;
    pool_states_note_recovery(&process->states, recovery);
}

void metrics_note_departure(struct metrics *metrics, pid_t pid)
{
    for (struct open_finding *each = id_table_next(&metrics->open, NULL), *next; each;
         each = next) {
        next = id_table_next(&metrics->open, each);
        if (each->pid == pid)
            id_table_remove(&metrics->open, each->episode, release_finding);
    }
    struct process_metrics *process = find(metrics, pid);
    if (!process)
        return;
    HASH_DEL(metrics->processes, process);
    pool_states_deinit(&process->states);
    set_listeners(process, NULL);
    free(process->labels);
    free(process);
}

/* The samples of one metric. Two with the same labels would spoil the whole file, so they merge. */
struct samples {
    struct arena *arena;
    struct id_table by_labels;
    bool keeps_largest; /* instead of the sum */
};

struct sample {
    const char *labels;
    int64_t value;
};

/* A negative value is unknown, and left out. */
static void add(struct samples *samples, const char *labels, int64_t value)
{
    if (value < 0)
        return;
    struct sample *sample =
        ID_TABLE_GET(&samples->by_labels, hash_text(HASH_SEED, labels), struct sample);
    sample->labels = labels;
    sample->value = samples->keeps_largest ? MAX(sample->value, value) : sample->value + value;
}

static void add_with(struct samples *samples, const char *labels, const char *name,
                     const char *text, int64_t value)
{
    add(samples, with(samples->arena, labels, name, text), value);
}

enum metric {
    WATCHING,
    LAST_LOOK,
    PROCESSES,
    UNREADABLE,
    BLIND,
    FINDINGS,
    RECOVERIES,
    FINDING,
    CLIENTS,
    CLIENT_WAIT,
    STUCK,
    WORKERS,
    MAX_WORKERS,
    QUEUED,
    STALLED,
    LONGEST_BLOCK,
    STARTED,
    DELAY,
    THROUGHPUT,
    METRICS
};

static const struct {
    const char *name, *help;
    bool keeps_largest, is_in_thousandths;
} forms[METRICS] = {
    [WATCHING] = {"watching", .help = "0 once the watcher has ended."},
    [LAST_LOOK] = {"last_look_timestamp_seconds", .help = "When this was written."},
    [PROCESSES] = {"processes", .help = "Processes being watched."},
    [UNREADABLE] = {"unreadable_processes", .help = "Those that an agent may not read."},
    [BLIND] = {"process_blind", "1 if finding nothing does not mean healthy.",
               .keeps_largest = true},
    [FINDINGS] = {"findings_total", .help = "Findings, by kind."},
    [RECOVERIES] = {"recoveries_total", .help = "Episodes that have ended."},
    [FINDING] = {"finding", .help = "Incidents of this bug that have not ended."},
    [CLIENTS] = {"waiting_clients", .help = "Connections that wait for an answer."},
    [CLIENT_WAIT] = {"client_longest_wait_seconds", "The longest of their waits.", true, true},
    [STUCK] = {"pool_stuck", "1 from a finding of this kind until the pool recovers.",
               .keeps_largest = true},
    [WORKERS] = {"pool_workers", .help = "Live workers, by what they do."},
    [MAX_WORKERS] = {"pool_max_workers", .help = "The most workers that the pool may have."},
    [QUEUED] = {"pool_queued_tasks", .help = "Tasks that wait for a worker, if known."},
    [STALLED] = {"pool_stalled_seconds", "Time with every worker blocked and no progress.", true,
                 true},
    [LONGEST_BLOCK] = {"pool_longest_block_seconds",
                       "The longest that any worker has now been blocked.", true, true},
    [STARTED] = {"pool_tasks_started_total", .help = "Tasks started, if known."},
    [DELAY] = {"pool_queue_delay_seconds", "How long work waits for a worker, if known.", true,
               true},
    [THROUGHPUT] = {"pool_throughput_tasks_per_second", "Tasks served lately, if known.",
                    .is_in_thousandths = true},
};

static void add_pool(struct samples *all, const char *labels, const struct pool_state *pool)
{
    const struct pool_counts *now = &pool->now;
    for (int kind = FINDING_SATURATION; kind < FINDING_KINDS; kind++)
        add_with(&all[STUCK], labels, "kind", kind_names[kind],
                 pool->stuck && (int)pool->kind == kind);
    add_with(&all[WORKERS], labels, "state", "running", now->running);
    add_with(&all[WORKERS], labels, "state", "blocked", now->blocked);
    add_with(&all[WORKERS], labels, "state", "idle", now->idle);
    add(&all[MAX_WORKERS], labels, now->max_workers ?: -1);
    add(&all[QUEUED], labels, now->queued);
    add(&all[STALLED], labels, now->stalled_ms);
    add(&all[LONGEST_BLOCK], labels, now->longest_block_ms);
    add(&all[STARTED], labels, (int64_t)now->tasks_started ?: -1);
    add(&all[DELAY], labels, now->load.delay_ms);
    add(&all[THROUGHPUT], labels, (int64_t)(MIN(now->load.served_per_s, UINT32_MAX) * 1000));
}

static void add_process(struct samples *all, const struct metrics *metrics,
                        const struct process_metrics *process)
{
    struct arena *arena = all->arena;
    add(&all[BLIND], process->labels, process->blind || process->unexplained);
    FOR_EACH(listener, process->listeners, process->listener_count) {
        const char *labels =
            arena_printf(arena, "%s,address=\"%s\"", process->labels, listener->address);
        add_with(&all[CLIENTS], labels, "state", "unread", listener->unread);
        add_with(&all[CLIENTS], labels, "state", "unanswered", listener->unanswered);
        add(&all[CLIENT_WAIT], labels, listener->longest_ms);
    }
    for (const struct pool_state *pool = process->states.pools; pool; pool = pool->hh.next) {
        const char *labels =
            arena_printf(arena, "%s,pool=\"%s\"", process->labels, as_label(arena, pool->name));
        /* Pools often share a name. */
        add_pool(all,
                 metrics->is_agent ? labels
                                   : arena_printf(arena, "%s,id=\"%" PRIx64 "\"", labels, pool->id),
                 pool);
    }
}

/* The gravest come first, as only so many are written. */
static void add_findings(struct samples *all, const struct metrics *metrics)
{
    enum { MOST_FINDINGS = 100 };
    for (int kind = FINDING_KINDS - 1; kind >= 0; kind--)
        ID_TABLE_FOR_EACH(const struct open_finding, each, &metrics->open)
            if ((int)each->kind == kind && id_table_count(&all[FINDING].by_labels) < MOST_FINDINGS)
                add(&all[FINDING], each->labels, 1);
    for (int kind = 0; kind < FINDING_KINDS; kind++)
        add_with(&all[FINDINGS], metrics->labels, "kind", kind_names[kind],
                 (int64_t)metrics->findings[kind]);
    add(&all[RECOVERIES], metrics->labels, (int64_t)metrics->recoveries);
}

static void write_metric(FILE *out, enum metric metric, const struct samples *samples)
{
    const char *name = forms[metric].name;
    fprintf(out, "# HELP poolwatch_%s %s\n# TYPE poolwatch_%s %s\n", name, forms[metric].help, name,
            strstr(name, "_total") ? "counter" : "gauge");
    ID_TABLE_FOR_EACH(const struct sample, sample, &samples->by_labels)
        fprintf(out, "poolwatch_%s{%s} %s\n", name, sample->labels,
                forms[metric].is_in_thousandths /* %f would follow the locale, which `top` sets */
                    ? say_seconds(samples->arena, sample->value)
                    : arena_printf(samples->arena, "%" PRId64, sample->value));
}

void metrics_write(FILE *out, const struct metrics *metrics, int64_t unix_ms)
{
    SCRATCH(arena);
    struct samples all[METRICS];
    for (enum metric metric = 0; metric < METRICS; metric++)
        all[metric] = (struct samples){arena, .keeps_largest = forms[metric].keeps_largest};
    add(&all[WATCHING], metrics->labels, !metrics->ended);
    add(&all[LAST_LOOK], metrics->labels, unix_ms / 1000);
    add(&all[PROCESSES], metrics->labels,
        (int64_t)MAX(metrics->surveyed, HASH_COUNT(metrics->processes)));
    add(&all[UNREADABLE], metrics->labels, metrics->is_agent ? (int64_t)metrics->unreadable : -1);
    add_findings(all, metrics);
    for (const struct process_metrics *each = metrics->processes; each; each = each->hh.next)
        add_process(all, metrics, each);
    for (enum metric metric = 0; metric < METRICS; metric++) {
        write_metric(out, metric, &all[metric]);
        id_table_clear(&all[metric].by_labels, NULL);
    }
}
