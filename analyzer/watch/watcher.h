/* The watcher holds the processes that have registered or been adopted, has each looked at when the
 * scheduler says so, and tells a listener of each finding once. It has one thread: a look that
 * waits for a runtime is set aside in a fiber. Where waits lead to other processes, it looks at
 * those too for as long as they do, but never counts them as watched. */
#pragma once

#include "base/error.h"
#include "judge/outlook.h"
#include "watch/settings.h"

#include <utarray.h>

struct watcher;

struct watch_totals {
    uint64_t processes, pools, tasks;
};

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
/* Has its next look come within a second of its last. */
void watcher_hurry(struct watcher *watcher, pid_t pid);
/* Stops watching it, as if it had ended. Returns its part of the totals. */
struct watch_totals watcher_release(struct watcher *watcher, pid_t pid);
/* Takes that part out again, for a process that has been adopted anew and would count twice. */
void watcher_discount(struct watcher *watcher, struct watch_totals part);
/* One look at a core file, in which whatever is blocked counts as stalled. */
bool watcher_examine_core(struct watcher *watcher, const char *path, struct error *error);

/* Does what is due, then sleeps until more is, `wake_fd` (or -1) is readable, or `limit_ms` pass.
 */
void watcher_step(struct watcher *watcher, int wake_fd, int64_t limit_ms);
/* A look that waits for a runtime is set aside until a later step. This waits for all of them. */
void watcher_finish_looks(struct watcher *watcher);
/* Looks in depth at every process now, as if `asked`. */
void watcher_ask(struct watcher *watcher);
/* Looks deep at all processes together. The outlook comes without its pointers. */
struct outlook watcher_follow_waits(struct watcher *watcher);
/* Takes in waiting registrations and the last words of processes that have ended. */
void watcher_drain(struct watcher *watcher);

size_t watcher_process_count(const struct watcher *watcher);
/* Appends those that have registered to an array of ints. */
void watcher_list_hosts(const struct watcher *watcher, UT_array *pids);
bool watcher_watches(const struct watcher *watcher, pid_t pid);
/* True while a few more looks may turn what some process shows into a finding. */
bool watcher_undecided(const struct watcher *watcher);
/* Why "no finding" would not mean healthy if the watch ended now; or NULL. */
const char *watcher_unsure(const struct watcher *watcher);
/* It has been looked at enough, and shows no sign of trouble. */
bool watcher_is_calm(const struct watcher *watcher, pid_t pid);
/* It cannot be looked at, since the kernel keeps its memory locked. */
bool watcher_is_locked_out(const struct watcher *watcher, pid_t pid);
/* Whether all the threads of some process have waited for one another for the stall time. */
bool watcher_sees_standstill(const struct watcher *watcher);
/* A new descriptor for the process's own stderr, to close at once; or -1. */
int watcher_borrow_stderr(const struct watcher *watcher, pid_t pid);

struct watch_totals watcher_totals(const struct watcher *watcher);
