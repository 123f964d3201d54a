#include "report/top.h"
#include "base/clock.h"
#include "base/scoped.h"
#include "cli/attaching.h"
#include "cli/command.h"
#include "cli/console.h"
#include "cli/reporter.h"
#include "cli/status.h"
#include "report/top_screen.h"

#include <locale.h>

enum { REDRAW_PERIOD_MS = 250, PRINT_PERIOD_MS = 1000 };

static void on_overview(void *top, const struct overview *overview)
{
    top_note_overview(top, overview, monotonic_ms());
}

static void on_finding(void *top, const struct finding *finding)
{
    top_note_finding(top, finding);
}

static void on_recovery(void *top, const struct recovery *recovery)
{
    top_note_recovery(top, recovery);
}

/* NULL if plain lines must do. */
static struct top_screen *open_screen(enum colour colour)
{
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        return NULL;
    setlocale(LC_CTYPE, "");
    return top_screen_open(wants_colour(colour, STDOUT_FILENO), NULL);
}

static bool goes_on(const struct watcher *watcher)
{
    return watcher_process_count(watcher) && !interrupted();
}

static void draw_screens(struct watcher *watcher, struct top *top, struct top_screen *screen)
{
    /* A terminal that has gone is always readable, and no longer a terminal. */
    while (goes_on(watcher) && isatty(STDIN_FILENO) && top_screen_update(screen, top))
        watcher_step(watcher, STDIN_FILENO, REDRAW_PERIOD_MS);
    top_screen_close(screen);
}

static void print_lines(struct watcher *watcher, const struct top *top)
{
    for (int64_t due_ms = 0; goes_on(watcher) && !ferror(stdout);) {
        if (monotonic_ms() >= due_ms) {
            top_print(stdout, top);
            fflush(stdout);
            due_ms = monotonic_ms() + PRINT_PERIOD_MS;
        } else {
            watcher_step(watcher, -1, due_ms - monotonic_ms());
        }
    }
}

static bool show(struct watcher *watcher, struct top *top, pid_t pid, enum colour colour)
{
    if (!attaching_adopt(watcher, pid))
        return false;
    catch_interrupts();
    watcher_step(watcher, -1, 0);
    struct top_screen *screen = open_screen(colour);
    if (screen)
        draw_screens(watcher, top, screen);
    else
        print_lines(watcher, top);
    if (!watcher_process_count(watcher))
        complain("process %d has ended", pid);
    return true;
}

static int top(const struct options *options)
{
    pid_t pid = attaching_parse_pid(options->operands[0]);
    if (!pid)
        return STATUS_TROUBLE;
    struct top *view = top_create();
    struct watch_settings settings = watch_settings_of(options);
    struct watch_listener listener = {
        .context = view, .finding = on_finding, .recovery = on_recovery, .overview = on_overview};
    struct watcher *watcher = watcher_create(&settings, &listener);
    bool shown = show(watcher, view, pid, options->colour);
    watcher_destroy(watcher);
    top_destroy(view);
    return shown ? STATUS_OK : STATUS_TROUBLE;
}

const struct command top_command = {
    .id = COMMAND_TOP,
    .name = "top",
    .operand = "PID",
    .purpose = "Show a process's pools, live",
    .details = "q quits. Piped, it prints plain lines once a second.",
    .main = top,
};
