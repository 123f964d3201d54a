#include "tell/top.h"
#include "base/clock.h"
#include "base/scoped.h"
#include "cli/adoption.h"
#include "cli/attaching.h"
#include "cli/command.h"
#include "cli/console.h"
#include "cli/interrupts.h"
#include "cli/reporter.h"
#include "cli/status.h"
#include "tell/top_screen.h"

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

static void on_departure(void *top, pid_t pid)
{
    top_note_departure(top, pid);
}

/* NULL if plain lines must do. */
static struct top_screen *open_screen(enum colour colour)
{
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        return NULL;
    setlocale(LC_CTYPE, "");
    return top_screen_open(wants_colour(colour, STDOUT_FILENO), NULL);
}

static bool goes_on(const struct adoption *workers)
{
    return watcher_watches(workers->watcher, workers->descendants.root) && !interrupted();
}

static void step(struct adoption *workers, int wake_fd, int64_t limit_ms)
{
    adoption_tend(workers);
    watcher_step(workers->watcher, wake_fd, limit_ms);
}

static void draw_screens(struct adoption *workers, struct top *top, struct top_screen *screen)
{
    /* A terminal that has gone is always readable, and no longer a terminal. */
    while (goes_on(workers) && isatty(STDIN_FILENO) && top_screen_update(screen, top))
        step(workers, STDIN_FILENO, REDRAW_PERIOD_MS);
    top_screen_close(screen);
}

static void print_lines(struct adoption *workers, const struct top *top)
{
    for (int64_t due_ms = 0; goes_on(workers) && !ferror(stdout);) {
        if (monotonic_ms() >= due_ms) {
            top_print(stdout, top);
            fflush(stdout);
            due_ms = monotonic_ms() + PRINT_PERIOD_MS;
        } else {
            step(workers, -1, due_ms - monotonic_ms());
        }
    }
}

static bool show(struct watcher *watcher, struct top *top, pid_t pid, const struct options *options)
{
    if (!attaching_adopt(watcher, pid))
        return false;
    SCOPED(adoption_deinit) struct adoption workers;
    adoption_init(&workers, options, pid, watcher, (struct watch_listener){0});
    catch_interrupts();
    step(&workers, -1, 0);
    watcher_finish_looks(watcher);
    struct top_screen *screen = open_screen(options->colour);
    if (screen)
        draw_screens(&workers, top, screen);
    else
        print_lines(&workers, top);
    if (!watcher_watches(watcher, pid))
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
    struct watch_listener listener = {.context = view,
                                      .finding = on_finding,
                                      .recovery = on_recovery,
                                      .overview = on_overview,
                                      .departure = on_departure};
    struct watcher *watcher = watcher_create(&settings, &listener);
    bool shown = show(watcher, view, pid, options);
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
