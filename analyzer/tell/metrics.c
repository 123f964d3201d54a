#include "tell/metrics.h"

#include "base/macros.h"
#include "tell/pool_states.h"
#include "tell/scratch.h"
#include "tell/words/escape.h"
#include "tell/words/load.h"
#include "tell/words/names.h"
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

struct metrics {
    char *labels;
    bool ended;
    struct process_metrics *processes;
    uint64_t findings[FINDING_KINDS], recoveries;
};

static const char *as_label(struct arena *arena, const char *text)
{
    return replaced(arena, text, "\\\"", (const char *[]){"\\\\", "\\\""});
}

struct metrics *metrics_create(const char *service)
{
    SCRATCH(arena);
    struct metrics *metrics = XCNEW(struct metrics);
    metrics->labels = xasprintf("service=\"%s\"", as_label(arena, printable(arena, service)));
    return metrics;
}

void metrics_note_end(struct metrics *metrics)
{
    while (metrics->processes)
        metrics_note_departure(metrics, metrics->processes->pid);
    metrics->ended = true;
}

void metrics_destroy(struct metrics *metrics)
{
    if (!metrics)
        return;
    metrics_note_end(metrics);
    free(metrics->labels);
    free(metrics);
}

static struct process_metrics *find(const struct metrics *metrics, pid_t pid)
{
    struct process_metrics *process;
    HASH_FIND_INT(metrics->processes, &pid, process);
    return process;
}

static struct process_metrics *find_or_add(struct metrics *metrics, pid_t pid, const char *program)
{
    struct process_metrics *process = find(metrics, pid);
    if (!process) {
        process = xcalloc(1, sizeof *process);
        process->pid = pid;
        HASH_ADD_INT(metrics->processes, pid, process);
    }
    SCRATCH(arena); /* the program changes with an exec */
    free(process->labels);
    process->labels = xasprintf("%s,pid=\"%d\",program=\"%s\"", metrics->labels, pid,
                                as_label(arena, say_name(arena, program)));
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
    struct process_metrics *process = find_or_add(metrics, overview->pid, overview->program);
    pool_states_note_overview(&process->states, overview);
    set_listeners(process, overview->clients);
    process->blind = false;
    const struct caveat *caveat;
    DL_FOREACH(overview->caveats, caveat)
        process->blind |= caveat->blind;
}

void metrics_note_finding(struct metrics *metrics, const struct finding *finding)
{
    metrics->findings[finding->kind]++;
    if (finding->kind == FINDING_HAZARD) /* which may be a dead process's last word */
        return;
    struct process_metrics *process = find_or_add(metrics, finding->pid, finding->program);
    process->unexplained |= finding->cause == CAUSE_CLIENTS;
    pool_states_note_finding(&process->states, finding);
}

void metrics_note_recovery(struct metrics *metrics, const struct recovery *recovery)
{
    metrics->recoveries++;
    struct process_metrics *process = find(metrics, recovery->finding->pid);
    if (!process)
        return;
    if (recovery->finding->cause == CAUSE_CLIENTS)
        process->unexplained = false;
    pool_states_note_recovery(&process->states, recovery);
}

void metrics_note_departure(struct metrics *metrics, pid_t pid)
{
    struct process_metrics *process = find(metrics, pid);
    if (!process)
        return;
    HASH_DEL(metrics->processes, process);
    pool_states_deinit(&process->states);
    set_listeners(process, NULL);
    free(process->labels);
    free(process);
}

/* Each writes a pool's samples. `series` is the name and the labels, without the closing brace. */

static void write_stuck(FILE *out, const char *series, const struct pool_state *pool)
{
    for (int kind = FINDING_SATURATION; kind < FINDING_KINDS; kind++)
        fprintf(out, "%s,kind=\"%s\"} %d\n", series, kind_names[kind],
                pool->stuck && (int)pool->kind == kind);
}

static void write_workers(FILE *out, const char *series, const struct pool_state *pool)
{
    fprintf(out, "%s,state=\"running\"} %d\n", series, pool->now.running);
    fprintf(out, "%s,state=\"blocked\"} %d\n", series, pool->now.blocked);
    fprintf(out, "%s,state=\"idle\"} %d\n", series, pool->now.idle);
}

static void write_max_workers(FILE *out, const char *series, const struct pool_state *pool)
{
    if (pool->now.max_workers)
        fprintf(out, "%s} %d\n", series, pool->now.max_workers);
}

static void write_queued(FILE *out, const char *series, const struct pool_state *pool)
{
    if (pool->now.queued >= 0)
        fprintf(out, "%s} %" PRId64 "\n", series, pool->now.queued);
}

static void write_stalled(FILE *out, const char *series, const struct pool_state *pool)
{
    SCRATCH(arena);
    fprintf(out, "%s} %s\n", series, say_seconds(arena, pool->now.stalled_ms));
}

static void write_longest_block(FILE *out, const char *series, const struct pool_state *pool)
{
    SCRATCH(arena);
    fprintf(out, "%s} %s\n", series, say_seconds(arena, pool->now.longest_block_ms));
}

static void write_started(FILE *out, const char *series, const struct pool_state *pool)
{
    if (pool->now.tasks_started)
        fprintf(out, "%s} %" PRIu64 "\n", series, pool->now.tasks_started);
}

static void write_delay(FILE *out, const char *series, const struct pool_state *pool)
{
    SCRATCH(arena);
    if (pool->now.load.delay_ms >= 0)
        fprintf(out, "%s} %s\n", series, say_seconds(arena, pool->now.load.delay_ms));
}

static void write_throughput(FILE *out, const char *series, const struct pool_state *pool)
{
    SCRATCH(arena); /* %f would follow the locale, which `top` sets */
    if (pool->now.load.served_per_s >= 0)
        fprintf(out, "%s} %s\n", series,
                say_seconds(arena, (int64_t)(MIN(pool->now.load.served_per_s, UINT32_MAX) * 1000)));
}

static const struct pool_metric {
    const char *name, *type, *help;
    void (*write)(FILE *out, const char *series, const struct pool_state *pool);
} pool_metrics[] = {
    {"pool_stuck", "gauge", "1 from a finding of this kind until the pool recovers.", write_stuck},
    {"pool_workers", "gauge", "Live workers, by what they do.", write_workers},
    {"pool_max_workers", "gauge", "The most workers that the pool may have.", write_max_workers},
    {"pool_queued_tasks", "gauge", "Tasks that wait for a worker, if known.", write_queued},
    {"pool_stalled_seconds", "gauge", "Time with every worker blocked and no progress.",
     write_stalled},
    {"pool_longest_block_seconds", "gauge", "The longest that any worker has now been blocked.",
     write_longest_block},
    {"pool_tasks_started_total", "counter", "Tasks started, if known.", write_started},
    {"pool_queue_delay_seconds", "gauge", "How long work waits for a worker, if known.",
     write_delay},
    {"pool_throughput_tasks_per_second", "gauge", "Tasks served lately, if known.",
     write_throughput},
};

static void write_heading(FILE *out, const char *name, const char *type, const char *help)
{
    fprintf(out, "# HELP poolwatch_%s %s\n# TYPE poolwatch_%s %s\n", name, help, name, type);
}

static void write_pools(FILE *out, const struct metrics *metrics, const struct pool_metric *metric)
{
    SCRATCH(arena);
    write_heading(out, metric->name, metric->type, metric->help);
    for (const struct process_metrics *process = metrics->processes; process;
         process = process->hh.next)
        for (const struct pool_state *pool = process->states.pools; pool; pool = pool->hh.next)
            /* Pools often share a name, and one duplicate series spoils the whole file. */
            metric->write(out,
                          arena_printf(arena, "poolwatch_%s{%s,pool=\"%s\",id=\"%" PRIx64 "\"",
                                       metric->name, process->labels, as_label(arena, pool->name),
                                       pool->id),
                          pool);
}

static void write_clients(FILE *out, const struct metrics *metrics)
{
    SCRATCH(arena);
    write_heading(out, "waiting_clients", "gauge", "Connections that wait for an answer.");
    for (const struct process_metrics *process = metrics->processes; process;
         process = process->hh.next)
        FOR_EACH(listener, process->listeners, process->listener_count) {
            const char *series = arena_printf(arena, "poolwatch_waiting_clients{%s,address=\"%s\"",
                                              process->labels, listener->address);
            fprintf(out, "%s,state=\"unread\"} %d\n", series, listener->unread);
            if (listener->longest_ms >= 0)
                fprintf(out, "%s,state=\"unanswered\"} %d\n", series, listener->unanswered);
        }
    write_heading(out, "client_longest_wait_seconds", "gauge", "The longest of their waits.");
    for (const struct process_metrics *process = metrics->processes; process;
         process = process->hh.next)
        FOR_EACH(listener, process->listeners, process->listener_count)
            if (listener->longest_ms >= 0)
                fprintf(out, "poolwatch_client_longest_wait_seconds{%s,address=\"%s\"} %s\n",
                        process->labels, listener->address,
                        say_seconds(arena, listener->longest_ms));
}

void metrics_write(FILE *out, const struct metrics *metrics, int64_t unix_ms)
{
    const char *labels = metrics->labels;
    write_heading(out, "watching", "gauge", "0 once the watcher has ended.");
    fprintf(out, "poolwatch_watching{%s} %d\n", labels, !metrics->ended);

    write_heading(out, "last_look_timestamp_seconds", "gauge", "When this was written.");
    fprintf(out, "poolwatch_last_look_timestamp_seconds{%s} %" PRId64 "\n", labels, unix_ms / 1000);

    write_heading(out, "processes", "gauge", "Processes being watched.");
    fprintf(out, "poolwatch_processes{%s} %u\n", labels, HASH_COUNT(metrics->processes));

    write_heading(out, "process_blind", "gauge", "1 if finding nothing does not mean healthy.");
    for (const struct process_metrics *process = metrics->processes; process;
         process = process->hh.next)
        fprintf(out, "poolwatch_process_blind{%s} %d\n", process->labels,
                process->blind || process->unexplained);

    write_heading(out, "findings_total", "counter", "Findings, by kind.");
    for (int kind = 0; kind < FINDING_KINDS; kind++)
        fprintf(out, "poolwatch_findings_total{%s,kind=\"%s\"} %" PRIu64 "\n", labels,
                kind_names[kind], metrics->findings[kind]);

    write_heading(out, "recoveries_total", "counter", "Episodes that have ended.");
    fprintf(out, "poolwatch_recoveries_total{%s} %" PRIu64 "\n", labels, metrics->recoveries);

    write_clients(out, metrics);
    FOR_EACH(metric, pool_metrics, COUNT_OF(pool_metrics))
        write_pools(out, metrics, metric);
}
