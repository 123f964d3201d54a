/* JUnit, annotations, metrics, the live view and the page. */
#include "example_finding.h"
#include "support/harness.h"
#include "tell/github.h"
#include "tell/html.h"
#include "tell/html/diagram.h"
#include "tell/junit.h"
#include "tell/metrics.h"
#include "tell/top.h"

#include <sys/stat.h>

Test(junit, fails_findings_from_the_threshold_up)
{
    struct finding *finding = example_finding();
    struct summary summary = {OUTCOME_FAILED, .fail_on = FINDING_STARVATION};
    const char *xml = WRITTEN(junit_write(out, finding, NULL, 0, &summary));
    assert_contains(xml, "tests=\"2\" failures=\"1\" errors=\"0\"");
    assert_contains(xml, "file=\"/src/svc.c\" line=\"16\"");

    finding->kind = FINDING_HAZARD;
    summary.outcome = OUTCOME_PASSED;
    assert_lacks(WRITTEN(junit_write(out, finding, NULL, 0, &summary)), "<failure");
    summary.outcome = OUTCOME_TIMEOUT;
    assert_contains(WRITTEN(junit_write(out, NULL, NULL, 0, &summary)), "<error type=\"timeout\"");
}

Test(junit, holds_the_stacks_at_a_timeout)
{
    const struct overview *overview = &(struct overview){.parties = example_finding()->parties};
    const char *xml = WRITTEN(
        junit_write(out, NULL, &overview, 1, &(struct summary){.outcome = OUTCOME_TIMEOUT}));
    assert_contains(xml, "&gt; render_page");
    assert_contains(xml, "start_thread");
}

Test(junit, host_bytes_stay_text)
{
    const char *xml = WRITTEN(junit_write(out, example_finding_with(HOSTILE), NULL, 0,
                                          &(struct summary){.command = HOSTILE}));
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

static const char *annotation_for(const char *file)
{
    struct finding *finding = example_finding();
    finding->parties->waiters->stack = STACK({"render", file, .line = 7});
    return WRITTEN(github_annotate(out, finding, true, scratch("")));
}

Test(github, finds_a_file_whose_path_the_build_rewrote)
{
    cr_assert(mkdir(scratch("src"), 0700) == 0 && mkdir(scratch("lib"), 0700) == 0);
    scratch_file("src/svc.c", "");
    scratch_file("lib/svc.c", "");
    scratch_file("src/Shop.java", "");
    const char *spellings[] = {"../src/svc.c", "./src/svc.c", "/no/such/build/src/svc.c"};
    FOR_EACH(file, spellings, COUNT_OF(spellings))
        assert_contains(annotation_for(*file), "::error file=src/svc.c,line=7,");
    assert_contains(annotation_for("Shop.java"), "::error file=src/Shop.java,line=7,");
    assert_lacks(annotation_for("svc.c"), "file=");
    assert_lacks(annotation_for("../other/gone.c"), "file=");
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
    return (struct overview){finding->pid, finding->program, .thread_count = 73, finding->parties,
                             .clients = finding->clients};
}

Test(metrics, follow_an_episode_and_forget_a_process)
{
    const struct finding *finding = example_finding();
    const struct overview overview = overview_of(finding);
    struct metrics *metrics = metrics_create("shop");
    metrics_note_finding(metrics, finding);
    metrics_note_overview(metrics, &overview);
    const char *text = WRITTEN(metrics_write(out, metrics, 7000));
    assert_contains(
        text,
        "poolwatch_pool_stuck{service=\"shop\",pid=\"100\",program=\"thumbd\",pool=\"render\","
        "id=\"1\",kind=\"deadlock\"} 1\n");
    assert_contains(text, "id=\"2\",state=\"blocked\"} 64\n");
    assert_contains(text, "id=\"1\"} 3.400\n");
    cr_assert_eq(count_of_text(text, "\npoolwatch_pool_queued_tasks{"), 1, "unknown is not 0");

    metrics_note_recovery(metrics, &(struct recovery){.finding = finding});
    assert_contains(WRITTEN(metrics_write(out, metrics, 7000)), "id=\"1\",kind=\"deadlock\"} 0\n");
    metrics_note_departure(metrics, finding->pid);
    text = WRITTEN(metrics_write(out, metrics, 7000));
    assert_lacks(text, "thumbd");
    assert_contains(text, "poolwatch_findings_total{service=\"shop\",kind=\"deadlock\"} 1\n");
    metrics_destroy(metrics);
}

Test(metrics, tell_load_and_clients_and_that_watching_has_ended)
{
    const struct finding *finding = example_saturation();
    const struct overview overview = overview_of(finding);
    struct metrics *metrics = metrics_create("shop");
    metrics_note_overview(metrics, &overview);
    metrics_note_finding(metrics, finding);
    const char *text = WRITTEN(metrics_write(out, metrics, 7000));
    const char *process = "{service=\"shop\",pid=\"100\",program=\"thumbd\"";
    const char *pool = textf("%s,pool=\"http\",id=\"1\"", process);
    assert_contains(text, textf("_pool_stuck%s,kind=\"saturation\"} 1\n", pool));
    assert_contains(text, textf("_pool_queue_delay_seconds%s} 6.200\n", pool));
    assert_contains(text, textf("_pool_throughput_tasks_per_second%s} 8.000\n", pool));
    assert_contains(text,
                    textf("_clients%s,address=\"port 8080\",state=\"unread\"} 21\n", process));
    assert_contains(text, textf("_wait_seconds%s,address=\"port 8080\"} 9.800\n", process));
    assert_contains(text, "\npoolwatch_watching{service=\"shop\"} 1\n");
    assert_contains(text, "_timestamp_seconds{service=\"shop\"} 7\n");
    cr_assert_eq(count_of_text(text, "\npoolwatch_"), count_of_text(text, "{service="));

    metrics_note_end(metrics);
    text = WRITTEN(metrics_write(out, metrics, 8000));
    assert_contains(text, "\npoolwatch_watching{service=\"shop\"} 0\n");
    assert_lacks(text, "thumbd");
    metrics_destroy(metrics);
}

Test(metrics, one_recovery_clears_all_that_its_episode_marked)
{
    struct finding *first = example_saturation(), *second = example_exhaustion();
    first->parties->id = 9;
    first->episode = second->episode = 5;
    struct metrics *metrics = metrics_create("shop");
    metrics_note_finding(metrics, first);
    metrics_note_finding(metrics, second);
    const char *text = WRITTEN(metrics_write(out, metrics, 0));
    assert_contains(text, "pool=\"db\",id=\"1\",kind=\"deadlock\"} 1\n");
    assert_contains(text, "pool=\"http\",id=\"2\",kind=\"deadlock\"} 1\n");
    metrics_note_recovery(metrics, &(struct recovery){.finding = second});
    text = WRITTEN(metrics_write(out, metrics, 0));
    assert_contains(text, "id=\"9\",kind=\"saturation\"} 0\n");
    assert_contains(text, "id=\"2\",kind=\"deadlock\"} 0\n");
    metrics_destroy(metrics);
}

Test(top, shows_clients_and_the_pools_of_every_process)
{
    const struct finding *finding = example_saturation();
    struct overview master = {.pid = 99, .program = "master"}, worker = overview_of(finding);
    struct top *top = top_create();
    top_note_overview(top, &master, 1000);
    top_note_overview(top, &worker, 1000);
    top_note_finding(top, finding);
    const char *text = WRITTEN(top_print(out, top));
    assert_contains(text, "master (pid 99): 0 threads, 0 pools, and 1 more process;");
    assert_contains(text, "\n37 clients on port 8080 have waited up to 9.8 s");
    assert_contains(text,
                    "http 100         0      16     0      50   6.2 s       8   brief  SATURATION");
    top_note_departure(top, worker.pid);
    assert_lacks(WRITTEN(top_print(out, top)), "http 100");
    top_destroy(top);
}

Test(top, shows_rates_sites_and_a_pool_that_is_nearly_starved)
{
    const struct finding *finding = example_finding();
    const struct overview overview = overview_of(finding);
    struct party *pool = finding->parties;
    pool->workers++;
    struct top *top = top_create();
    pool->load = (struct load){50, 1300, 1200, 0.9, false};
    top_note_overview(top, &overview, 5000);
    top_note_overview(top, &overview, 5500);

    const char *text = WRITTEN(top_print(out, top));
    assert_contains(text, "render           1       8     0      64   50 ms   1,200   3.4 s");
    assert_contains(text, "nearly starved");
    assert_contains(text, "32.0 s  handle_thumb (svc.c:20)\n"
                          "render           8        4.0 s  render_page (svc.c:16) < run_job\n");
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

Test(html, draws_a_resource_as_a_cycle_and_blocked_time_as_bars)
{
    struct diagram diagram;
    diagram_init(&diagram, example_exhaustion());
    cr_assert(diagram.boxes[0].rows->on_cycle && !diagram.boxes[1].rows->on_cycle);
    const char *page = WRITTEN(html_write(out, example_saturation(), NULL, NULL));
    assert_contains(page, "<tr class=guilty><td>80%<td><div style=\"width:80%\">");
    assert_contains(page, "<dt>Clients<dd>37 clients on port 8080");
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
