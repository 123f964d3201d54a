#include "report/metrics.h"

#include "base/macros.h"
#include "report/roster.h"
#include "report/scratch.h"
#include "report/words/escape.h"
#include "report/words/names.h"
#include "report/words/terms.h"

#include <inttypes.h>
#include <libiberty/libiberty.h>
#include <utlist.h>

struct process {
    pid_t pid;
    char *labels;
    bool blind;
    struct roster roster;
    UT_hash_handle hh;
};

struct metrics {
    struct process *processes;
    uint64_t findings[FINDING_KINDS], recoveries;
};

struct metrics *metrics_create(void)
{
    return xcalloc(1, sizeof(struct metrics));
}

void metrics_destroy(struct metrics *metrics)
{
    while (metrics && metrics->processes)
        metrics_note_departure(metrics, metrics->processes->pid);
    free(metrics);
}

static const char *as_label(struct arena *arena, const char *text)
{
    return replaced(arena, text, "\\\"", (const char *[]){"\\\\", "\\\""});
}

static struct process *find(const struct metrics *metrics, pid_t pid)
{
    struct process *process;
    HASH_FIND_INT(metrics->processes, &pid, process);
    return process;
}

static struct process *enrol(struct metrics *metrics, pid_t pid, const char *program)
{
    struct process *process = find(metrics, pid);
    if (!process) {
        process = xcalloc(1, sizeof *process);
        process->pid = pid;
        HASH_ADD_INT(metrics->processes, pid, process);
    }
    SCRATCH(arena); /* the program changes with an exec */
    free(process->labels);
    process->labels =
        xasprintf("pid=\"%d\",program=\"%s\"", pid, as_label(arena, say_name(arena, program)));
    return process;
}

void metrics_note_overview(struct metrics *metrics, const struct overview *overview)
{
    struct process *process = enrol(metrics, overview->pid, overview->program);
    roster_note_overview(&process->roster, overview, 0);
    process->blind = false;
    const struct caveat *caveat;
    DL_FOREACH(overview->caveats, caveat)
        process->blind |= caveat->blind;
}

void metrics_note_finding(struct metrics *metrics, const struct finding *finding)
{
    metrics->findings[finding->kind]++;
    if (finding->kind >= FINDING_SATURATION) /* a hazard may be a dead process's last word */
        roster_note_finding(&enrol(metrics, finding->pid, finding->program)->roster, finding);
}

void metrics_note_recovery(struct metrics *metrics, const struct recovery *recovery)
{
    metrics->recoveries++;
    struct process *process = find(metrics, recovery->finding->pid);
    if (process)
        roster_note_recovery(&process->roster, recovery);
}

void metrics_note_departure(struct metrics *metrics, pid_t pid)
{
    struct process *process = find(metrics, pid);
    if (!process)
        return;
    HASH_DEL(metrics->processes, process);
    roster_deinit(&process->roster);
    free(process->labels);
    free(process);
}

/* Each writes a pool's samples. `series` is the name and the labels, without the closing brace. */

static void write_stuck(FILE *out, const char *series, const struct roster_pool *pool)
{
    for (int kind = FINDING_SATURATION; kind < FINDING_KINDS; kind++)
        fprintf(out, "%s,kind=\"%s\"} %d\n", series, kind_names[kind], pool->episode == kind);
}

static void write_workers(FILE *out, const char *series, const struct roster_pool *pool)
{
    fprintf(out, "%s,state=\"running\"} %d\n", series, pool->now.running);
    fprintf(out, "%s,state=\"blocked\"} %d\n", series, pool->now.blocked);
    fprintf(out, "%s,state=\"idle\"} %d\n", series, pool->now.idle);
}

static void write_max_workers(FILE *out, const char *series, const struct roster_pool *pool)
{
    if (pool->now.max_workers)
        fprintf(out, "%s} %d\n", series, pool->now.max_workers);
}

static void write_queued(FILE *out, const char *series, const struct roster_pool *pool)
{
    if (pool->now.queued >= 0)
        fprintf(out, "%s} %" PRId64 "\n", series, pool->now.queued);
}

static void write_stalled(FILE *out, const char *series, const struct roster_pool *pool)
{
    SCRATCH(arena);
    fprintf(out, "%s} %s\n", series, say_seconds(arena, pool->now.stalled_ms));
}

static void write_longest_block(FILE *out, const char *series, const struct roster_pool *pool)
{
    SCRATCH(arena);
    fprintf(out, "%s} %s\n", series, say_seconds(arena, pool->now.longest_block_ms));
}

static void write_started(FILE *out, const char *series, const struct roster_pool *pool)
{
    if (pool->now.tasks_started)
        fprintf(out, "%s} %" PRIu64 "\n", series, pool->now.tasks_started);
}

static const struct family {
    const char *name, *type, *help;
    void (*write)(FILE *out, const char *series, const struct roster_pool *pool);
} pool_families[] = {
    {"pool_stuck", "gauge", "1 from a finding of this kind until the pool recovers.", write_stuck},
    {"pool_workers", "gauge", "Live workers, by what they do.", write_workers},
    {"pool_max_workers", "gauge", "The most workers that the pool may have.", write_max_workers},
    {"pool_queued_tasks", "gauge", "Tasks that wait for a worker, if known.", write_queued},
    {"pool_stalled_seconds", "gauge", "Time with every worker blocked and no progress.",
     write_stalled},
    {"pool_longest_block_seconds", "gauge", "The longest that any worker has now been blocked.",
     write_longest_block},
    {"pool_tasks_started_total", "counter", "Tasks started, if known.", write_started},
};

static void write_heading(FILE *out, const char *name, const char *type, const char *help)
{
    fprintf(out, "# HELP poolwatch_%s %s\n# TYPE poolwatch_%s %s\n", name, help, name, type);
}

static void write_family(FILE *out, const struct metrics *metrics, const struct family *family)
{
    SCRATCH(arena);
    write_heading(out, family->name, family->type, family->help);
    for (const struct process *process = metrics->processes; process; process = process->hh.next)
        for (const struct roster_pool *pool = process->roster.pools; pool; pool = pool->hh.next)
            /* Pools often share a name, and one duplicate series spoils the whole file. */
            family->write(out,
                          arena_printf(arena, "poolwatch_%s{%s,pool=\"%s\",id=\"%" PRIx64 "\"",
                                       family->name, process->labels, as_label(arena, pool->name),
                                       pool->id),
                          pool);
}

void metrics_write(FILE *out, const struct metrics *metrics)
{
    write_heading(out, "processes", "gauge", "Processes being watched.");
    fprintf(out, "poolwatch_processes %u\n", HASH_COUNT(metrics->processes));

    write_heading(out, "process_blind", "gauge", "1 if finding nothing does not mean healthy.");
    for (const struct process *process = metrics->processes; process; process = process->hh.next)
        fprintf(out, "poolwatch_process_blind{%s} %d\n", process->labels, process->blind);

    write_heading(out, "findings_total", "counter", "Findings, by kind.");
    for (int kind = 0; kind < FINDING_KINDS; kind++)
        fprintf(out, "poolwatch_findings_total{kind=\"%s\"} %" PRIu64 "\n", kind_names[kind],
                metrics->findings[kind]);

    write_heading(out, "recoveries_total", "counter", "Episodes that have ended.");
    fprintf(out, "poolwatch_recoveries_total %" PRIu64 "\n", metrics->recoveries);

    FOR_EACH(family, pool_families, COUNT_OF(pool_families))
        write_family(out, metrics, family);
}
