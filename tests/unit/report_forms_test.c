/* JUnit, annotations, metrics, the live view and the page. */
#include "example_finding.h"
#include "report/github.h"
#include "report/html.h"
#include "report/html/diagram.h"
#include "report/junit.h"
#include "report/metrics.h"
#include "report/top.h"
#include "support/harness.h"

#include <sys/stat.h>

Test(junit, fails_findings_from_the_threshold_up)
{
    struct finding *finding = example_finding();
    struct summary summary = {OUTCOME_FAILED, .fail_on = FINDING_STARVATION};
    const char *xml = WRITTEN(junit_write(out, finding, &summary));
    assert_contains(xml, "tests=\"2\" failures=\"1\" errors=\"0\"");
    assert_contains(xml, "file=\"/src/svc.c\" line=\"16\"");

    finding->kind = FINDING_HAZARD;
    summary.outcome = OUTCOME_PASSED;
    assert_lacks(WRITTEN(junit_write(out, finding, &summary)), "<failure");
    summary.outcome = OUTCOME_TIMEOUT;
    assert_contains(WRITTEN(junit_write(out, NULL, &summary)), "<error type=\"timeout\"");
}

Test(junit, host_bytes_stay_text)
{
    const char *xml = WRITTEN(
        junit_write(out, example_finding_with(HOSTILE), &(struct summary){.command = HOSTILE}));
    assert_plain_text(xml);
    assert_lacks(xml, "<b ");
    assert_lacks(xml, "]]>");
}

Test(github, annotates_the_guilty_line_within_the_workspace)
{
    struct finding *finding = example_finding();
    assert_contains(WRITTEN(github_annotate(out, finding, true, "/src/")),
                    "::error file=svc.c,line=16,title=poolwatch%3A deadlock in render_page");
    assert_contains(WRITTEN(github_annotate(out, finding, false, "/sr")), "::warning title=");

    finding->parties->waiters->stack =
        STACK({"get", "/opt/sdk/future.h", .line = 3}, USER("render", 7));
    assert_contains(WRITTEN(github_annotate(out, finding, true, "/src")), "file=svc.c,line=7,");
}

Test(github, host_bytes_cannot_start_a_command)
{
    const char *text = WRITTEN(github_annotate(out, example_finding_with(HOSTILE), true, NULL));
    assert_plain_text(text);
    cr_assert_eq(count_of_text(text, "\n"), 1);
    assert_contains(text, "%25s\\x1b[2J\\x0d\\x0a%3A%3Ax");
}

static struct overview overview_of(const struct finding *finding)
{
    return (struct overview){finding->pid, finding->program, 73, finding->parties, NULL, NULL};
}

Test(metrics, follow_an_episode_and_forget_a_process)
{
    const struct finding *finding = example_finding();
    const struct overview overview = overview_of(finding);
    struct metrics *metrics = metrics_create();
    metrics_note_finding(metrics, finding);
    metrics_note_overview(metrics, &overview);
    const char *text = WRITTEN(metrics_write(out, metrics));
    assert_contains(text, "poolwatch_pool_stuck{pid=\"100\",program=\"thumbd\",pool=\"render\","
                          "id=\"1\",kind=\"deadlock\"} 1\n");
    assert_contains(text, "id=\"2\",state=\"blocked\"} 64\n");
    assert_contains(text, "id=\"1\"} 3.400\n");
    cr_assert_eq(count_of_text(text, "\npoolwatch_pool_queued_tasks{"), 1, "unknown is not 0");

    metrics_note_recovery(metrics, &(struct recovery){.finding = finding});
    assert_contains(WRITTEN(metrics_write(out, metrics)), "id=\"1\",kind=\"deadlock\"} 0\n");
    metrics_note_departure(metrics, finding->pid);
    text = WRITTEN(metrics_write(out, metrics));
    assert_lacks(text, "thumbd");
    assert_contains(text, "poolwatch_findings_total{kind=\"deadlock\"} 1\n");
    metrics_destroy(metrics);
}

Test(top, shows_rates_sites_and_a_pool_that_is_nearly_starved)
{
    const struct finding *finding = example_finding();
    const struct overview overview = overview_of(finding);
    struct party *pool = finding->parties;
    pool->workers++;
    struct top *top = top_create();
    top_note_overview(top, &overview, 5000);
    pool->tasks_started += 600;
    top_note_overview(top, &overview, 5500);

    const char *text = WRITTEN(top_print(out, top));
    assert_contains(text, "render             1       8      0        64     1,200    3.4 s");
    assert_contains(text, "nearly starved");
    assert_contains(text, "32.0 s  handle_thumb (svc.c:20)\n"
                          "render             8        4.0 s  render_page (svc.c:16) < run_job\n");
    top_note_finding(top, finding);
    assert_contains(WRITTEN(top_print(out, top)), "DEADLOCK");
    top_note_recovery(top, &(struct recovery){.finding = finding});
    assert_lacks(WRITTEN(top_print(out, top)), "DEADLOCK");
    top_destroy(top);
}

Test(html, marks_the_cycle_and_not_its_victims)
{
    struct finding *finding = example_finding();
    struct diagram diagram;
    diagram_init(&diagram, finding);
    const struct box *cause = &diagram.boxes[0], *victim = &diagram.boxes[1];
    cr_assert(cause->queue.on_cycle && cause->rows->on_cycle);
    cr_assert(victim->rows->awaited == &cause->queue && !victim->rows->on_cycle);

    struct waiters *waiters = finding->parties->waiters;
    waiters->awaits = AWAITS_THREAD;
    waiters->awaited_tid = victim->rows->waiters->tids[5];
    diagram_init(&diagram, finding);
    cr_assert(cause->queue.on_cycle && victim->rows->on_cycle && !victim->queue.on_cycle);

    waiters->awaits = AWAITS_UNKNOWN;
    diagram_init(&diagram, finding);
    cr_assert_not(diagram.has_cycle);
}

static const char *page_blaming(const char *file, int line)
{
    struct finding *finding = example_finding();
    finding->parties->waiters->stack = STACK({"render", file, .line = line});
    return WRITTEN(html_write(out, finding, NULL, NULL));
}

Test(html, quotes_source_files_and_no_others)
{
    const char *source = scratch_file("a.c", "first\r\n\twait(a < b);\r\nlast");
    assert_contains(page_blaming(source, 2), "guilty\"><i>2</i>    wait(a &lt; b);</span>");
    assert_lacks(page_blaming(source, 4), "<figure");

    const char *other = scratch_file("settings.conf", "private\n");
    cr_assert_eq(symlink(other, scratch("link.c")), 0);
    cr_assert_eq(mkfifo(scratch("pipe.c"), 0600), 0);
    const char *refused[] = {other, scratch("link.c"), scratch("pipe.c"),
                             scratch_bytes("b.c", "a\0b", 3)};
    FOR_EACH(path, refused, COUNT_OF(refused))
        assert_lacks(page_blaming(*path, 1), "<figure");
}

Test(html, host_bytes_stay_text)
{
    const struct finding *finding = example_finding_with(HOSTILE);
    const struct overview overview = overview_of(finding);
    const char *page =
        WRITTEN(html_write(out, finding, &overview, &(struct summary){.command = HOSTILE}));
    assert_plain_text(page);
    assert_lacks(page, "<b a");
    assert_lacks(page, "a=\"'");
}
