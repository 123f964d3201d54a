/* When should each process be looked at, and what is news? The watcher holds the processes that
 * have registered or been adopted, looks at each as seldom as will do, and tells a listener of each
 * finding once. It has one thread: a look that waits for a runtime is set aside in a fiber. */
#pragma once

#include "capture/target/target.h"
#include "judge/finding.h"

struct watch_settings {
    int64_t stall_ms;
    const char *const *debug_dirs;
    bool ptrace;
    bool asked; /* look in depth every time and report suspects, as attach and top do */
};

/* Arguments are valid during the call only. Any member may be NULL. */
struct watch_listener {
    void *context;
    /* Once per episode, and again if it turns into a stronger kind. */
    void (*finding)(void *context, const struct finding *finding);
    void (*recovery)(void *context, const struct recovery *recovery);
    /* After each look while an episode is open: what it amounts to at present, and for how long
     * nothing has moved. `finding` is the last one reported. */
    void (*episode_lasts)(void *context, const struct finding *finding, enum finding_kind now,
                          int64_t stalled_ms);
    /* Each caveat once per process. */
    void (*caveat)(void *context, pid_t pid, const char *program, const struct caveat *caveat);
    /* After each look. Stacks and names of sites are there only if `asked`. */
    void (*overview)(void *context, const struct overview *overview);
    /* When a process registers, and again when --squeeze has lowered a count for it. */
    void (*host_facts)(void *context, pid_t pid, bool was_squeezed);
    /* The process has ended, or is no longer watched. */
    void (*departure)(void *context, pid_t pid);
};

struct watcher;

struct watcher *watcher_create(const struct watch_settings *settings,
                               const struct watch_listener *listener);
void watcher_destroy(struct watcher *watcher);

/* Lets preloaded descendants register. Returns the "NAME=value" that their environment needs.
 * `from_any_network` reaches into other network namespaces, at the price of a file in /tmp. */
const char *watcher_invite(struct watcher *watcher, bool from_any_network, struct error *error);
/* The same for a side process, which the library has started with a listening socket. */
bool watcher_take_over(struct watcher *watcher, struct error *error);
/* For a side process with nothing left to watch. False if somebody registered just in time. */
bool watcher_retire(struct watcher *watcher);

/* Watches a process from outside, with its record if it has one. */
bool watcher_adopt(struct watcher *watcher, pid_t pid, struct error *error);
/* One look at a core file, in which whatever is blocked counts as stalled. */
bool watcher_examine_core(struct watcher *watcher, const char *path, struct error *error);

/* Does what is due, then sleeps until more is, `wake_fd` (or -1) is readable, or `limit_ms` pass.
 */
void watcher_step(struct watcher *watcher, int wake_fd, int64_t limit_ms);
/* A look that waits for a runtime is set aside until a later step. This waits for all of them. */
void watcher_finish_looks(struct watcher *watcher);
/* Looks in depth at every process now, as if `asked`. */
void watcher_ask(struct watcher *watcher);
/* Takes in waiting registrations and the last words of processes that have ended. */
void watcher_drain(struct watcher *watcher);

size_t watcher_process_count(const struct watcher *watcher);
bool watcher_watches(const struct watcher *watcher, pid_t pid);
/* True while some pool is all blocked but has not been so for the stall time yet. */
bool watcher_undecided(const struct watcher *watcher);
/* A new descriptor for the process's own stderr, to close at once; or -1. */
int watcher_borrow_stderr(const struct watcher *watcher, pid_t pid);

struct watch_totals {
    uint64_t processes, pools, tasks;
};

struct watch_totals watcher_totals(const struct watcher *watcher);
