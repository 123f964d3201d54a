/* Every form, from a host with odd names, read by the kind of program that it is meant for. */
#include "support/harness.h"

#include <string.h>
#include <unistd.h>

#define SHOWN "<hr>'&\"\\x1b[2J\\xff"
#define SHOWN_FUNCTION "f<hr>'&\\x1b[2J\\xff"

static struct process *check_with(const char *option)
{
    struct process *check =
        RUN(.via = VIA_CHECK, .argv = ARGS(fixture("odd_names")),
            .options = ARGS("stall=200ms", option), .env = ARGS("GITHUB_WORKSPACE=/"));
    assert_status(check, 66);
    return check;
}

static const char *output_of(struct process *process)
{
    assert_status(process, 0);
    return process_stdout(process);
}

Test(report, text_and_json_agree_and_hold_no_raw_bytes)
{
    struct process *check = check_with("github");
    const char *text = process_stderr(check);
    assert_contains(text, "pool \"" SHOWN "\" is waiting on itself");
    assert_contains(text, "> " SHOWN_FUNCTION);
    assert_contains(text, "\\xff%2C.c,line=7,title=");
    cr_assert_null(strpbrk(text, "\033\xff"));

    assert_json_text(await_finding(check, "deadlock"), "pool.name", "<hr>'&\"\033[2J\\xff");
    const char *again = process_stdout(POOLWATCH("report", check->json_path));
    const char *end = strstr(again, "  found: ");
    cr_assert_not_null(end, "%s", again);
    assert_contains(text, textf("%.*s", (int)(end - again), again));
}

Test(report, a_bug_keeps_the_fingerprint_that_the_first_release_gave_it)
{
    const char *const bugs[][2] = {{"sync_over_async", "9ff54d9d"}, {"pool_cycle", "4d1e3ae0"}};
    for (size_t i = 0; i < sizeof bugs / sizeof *bugs; i++) {
        struct process *check = RUN(.via = VIA_CHECK, .argv = ARGS(sample(bugs[i][0])));
        assert_json_text(await_finding(check, "deadlock"), "fingerprint", bugs[i][1]);
    }
}

Test(report, an_xml_parser_reads_the_junit_file)
{
    const char *xmllint = program("xmllint"), *path = scratch("junit.xml");
    check_with(textf("junit=%s", path));
    assert_contains(
        output_of(RUN(.argv = ARGS(xmllint, "--xpath", "string(//failure/@message)", path))),
        "pool \"" SHOWN "\" is waiting on itself");
}

static bool shows_deadlock(struct process *process, void *path)
{
    (void)process;
    return access(path, R_OK) == 0 && strstr(read_file(path, NULL), "\\xff\",id=") &&
           strstr(read_file(path, NULL),
                  "poolwatch_findings_total{service=\"poolwatch\",kind=\"deadlock\"} 1");
}

Test(report, promtool_accepts_the_metrics)
{
    const char *promtool = program("promtool"), *path = scratch("poolwatch.prom");
    struct process *run = START(.via = VIA_RUN, .argv = ARGS(fixture("odd_names")),
                                .options = ARGS("stall=200ms", textf("metrics=%s", path)));
    await_condition(run, shows_deadlock, (void *)path, "the deadlock in the metrics");
    assert_status(RUN(.argv = ARGS(promtool, "check", "metrics"), .input = read_file(path, NULL)),
                  0);
}

Test(report, a_browser_shows_names_as_text)
{
    const char *chromium = program("chromium"), *path = scratch("report.html");
    check_with(textf("html=%s", path));
    /* As root, Chromium does not start with its sandbox. */
    const char *page = output_of(
        RUN(.argv = ARGS(chromium, textf("file://%s", path), "--headless", "--dump-dom",
                         "--disable-gpu", "--disable-quic", "--no-first-run",
                         "--disable-background-networking", "--disable-component-update",
                         "--disable-sync", textf("--user-data-dir=%s", scratch("profile")),
                         geteuid() == 0 ? "--no-sandbox" : NULL)));
    assert_contains(page, "<h2>pool \"&lt;hr&gt;'&amp;\"\\x1b[2J\\xff\" is waiting on itself</h2>");
    assert_contains(page, "<b>f&lt;hr&gt;'&amp;\\x1b[2J\\xff</b>");
    assert_lacks(page, "&lt;hr&gt;\xef\xbf\xbd");
    assert_lacks(page, "\"<hr></");
    cr_assert_eq(count_of_text(page, "class=\"edge cycle\""), 2);
    assert_contains(page, "</svg>");
}

#define TMUX(...) RUN(.argv = ARGS(program("tmux"), "-S", scratch("tmux"), __VA_ARGS__))

static bool screen_shows(struct process *terminal, void *text)
{
    (void)terminal;
    return strstr(process_stdout(TMUX("capture-pane", "-p")), text);
}

static bool is_there(struct process *terminal, void *path)
{
    (void)terminal;
    return access(path, F_OK) == 0;
}

static pid_t start_hung_host(void)
{
    struct process *host = START(.via = VIA_PRELOAD, .argv = ARGS(fixture("odd_names")));
    await_output(host, "waiting");
    return host->pid;
}

Test(report, top_draws_in_a_terminal_and_gives_it_back)
{
    struct process *terminal =
        START(.argv = ARGS(program("tmux"), "-S", scratch("tmux"), "-f", "/dev/null", "-D"));
    await_condition(terminal, is_there, (void *)scratch("tmux"), "the terminal");
    assert_status(TMUX("new-session", "-d", "-x", "110", "-y", "24", "sh", "-c",
                       "\"$0\" top --stall=200ms \"$1\"; echo status $?; exec cat", POOLWATCH_PATH,
                       textf("%d", start_hung_host())),
                  0);
    await_condition(terminal, screen_shows, (void *)"DEADLOCK", "the deadlock on the screen");
    const char *screen = process_stdout(TMUX("capture-pane", "-p"));
    assert_contains(screen, "\n" SHOWN "       0       1     0       1");
    assert_contains(screen, SHOWN_FUNCTION);

    TMUX("resize-window", "-x", "30", "-y", "5");
    await_condition(terminal, screen_shows, (void *)"q quits", "the last line of a small screen");
    TMUX("send-keys", "q");
    await_condition(terminal, screen_shows, (void *)"status 0", "the shell");
    cr_assert_not(screen_shows(terminal, (void *)"q quits"));
}

Test(report, top_prints_plain_lines_to_a_pipe)
{
    struct process *top =
        START(.argv = ARGS(POOLWATCH_PATH, "top", "--stall=200ms", textf("%d", start_hung_host())));
    await_output(top, "DEADLOCK");
    assert_contains(process_stdout(top), SHOWN);
    cr_assert_null(strpbrk(process_stdout(top), "\033\xff"));
}
