#include "runtimes_support.h"

#include "base/scoped.h"
#include "base/task_stat.h"

#include <glob.h>
#include <string.h>

const char *shape_name(const char *test_name)
{
    char *name = (char *)textf("%s", test_name);
    for (char *mark; (mark = strchr(name, '_'));)
        *mark = '-';
    return name;
}

const char *const *keep_args(const char *const *args)
{
    enum { MAX_ARGS = 16 };
    static const char *kept[MAX_ARGS];
    for (size_t i = 0; (kept[i] = args[i]); i++)
        cr_assert_lt(i + 1, MAX_ARGS);
    return kept;
}

struct process *follow_until(struct process *host, const char *kind)
{
    struct process *attach = start_attach(host->pid, ARGS(STALL, "follow"));
    await_finding(attach, kind);
    return attach;
}

json_t *find_cycle(const char *const *argv)
{
    struct process *check =
        START(.via = VIA_CHECK, .argv = argv, .options = ARGS(STALL, "confirm=1h"));
    json_t *first = await_finding(check, "deadlock");
    struct process *attach =
        start_attach((pid_t)json_integer_value(json_at(first, "pid")), ARGS(STALL));
    assert_status(attach, 66);
    json_t *finding = await_finding(attach, "deadlock");
    cr_assert(json_is_true(json_at(finding, "chain_is_cycle")), "%s", json_describe(finding));
    cr_assert(json_equal(json_at(finding, "culprit"), json_at(first, "culprit")));
    return finding;
}

json_t *diagnose_core_of(struct process *host)
{
    const char *gcore = program("gcore"), *json = scratch("core.json");
    process_kill(follow_until(host, "deadlock"));
    assert_status(RUN(.argv = ARGS(gcore, "-o", scratch("core"), textf("%d", host->pid))), 0);
    assert_status(POOLWATCH("report", "--json", json, scratch(textf("core.%d", host->pid))), 66);
    return json_array_get(json_lines(json), 0);
}

const char *thread_names(const struct process *host)
{
    glob_t files;
    const char *names = "";
    cr_assert_eq(glob(textf("/proc/%d/task/*/comm", host->pid), 0, NULL, &files), 0);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        char line[32];
        SCOPED_FILE FILE *file = fopen(files.gl_pathv[i], "r");
        if (file && fgets(line, sizeof line, file))
            names = textf("%s%s", names, line);
    }
    globfree(&files);
    return names;
}

static void assert_reports(struct process *watcher, const struct shape *shape)
{
    json_t *finding = await_finding(watcher, shape->kind);
    if (strcmp(shape->kind, "deadlock") != 0)
        assert_lacks(json_describe(findings(watcher)), "\"deadlock\"");
    if (shape->workers)
        assert_json_int(finding, "pool.workers", shape->workers);
    if (shape->culprit)
        assert_contains(json_string_value(json_at(finding, "culprit.function")), shape->culprit);
    if (shape->marker)
        assert_culprit_at(finding, shape->source, shape->marker);
    if (shape->fix)
        assert_contains(json_string_value(json_at(finding, "fix")), shape->fix);
    if (shape->cause)
        assert_json_text(finding, "cause", shape->cause);
    if (shape->proven)
        cr_assert(json_is_true(json_at(finding, "proven")), "%s", process_describe(watcher));
}

static struct process *start_with_library(const struct shape *shape)
{
    return START(.via = shape->via ?: VIA_CHECK, .argv = shape->argv, .env = shape->env,
                 .options = shape->via ? ARGS(STALL) : ARGS(STALL, "fail-on=hazard"));
}

void assert_diagnosed(const struct shape *shape)
{
    struct process *plain = START(.argv = shape->argv, .env = shape->env);
    struct process *attach = start_attach(plain->pid, ARGS(STALL, "follow"));
    struct process *watched = start_with_library(shape);
    assert_reports(attach, shape);
    assert_reports(watched, shape);
    /* One look alone takes other ways. It cannot show every fault, but must come to a verdict. */
    struct process *once = start_attach(plain->pid, ARGS("stall=0"));
    cr_assert_lt(await_exit(once), 128, "%s", process_describe(once));
}

/* By the recordings of the test's watchers, since the library prints no summary. */
static bool saw_a_pool(const struct process *process)
{
    glob_t files = {0};
    glob(textf("%s/*", process->recordings), 0, NULL, &files);
    bool saw = false;
    for (size_t i = 0; i < files.gl_pathc; i++)
        saw = saw || strstr(read_file(files.gl_pathv[i], NULL), "\"pools\": [{");
    globfree(&files);
    return saw;
}

void assert_left_alone(const struct shape *shape)
{
    struct process *plain = START(.argv = shape->argv, .env = shape->env);
    struct process *attach = start_attach(plain->pid, ARGS(STALL, "follow"));
    struct process *watched = start_with_library(shape);
    /* Watchers that stay go deep only on a sign of trouble, and may have come before the pool. */
    while (!shape->only_computes && !saw_a_pool(attach) && !pid_has_exited(plain->pid, -1))
        process_finish(start_attach(plain->pid, ARGS("stall=0")));
    assert_status(plain, 0);
    assert_no_finding(attach);
    assert_healthy(watched);
    cr_assert(shape->only_computes || saw_a_pool(attach), "%s", process_describe(attach));
}
