/* Shared by watcher.c, which steps through the processes, and watcher_hosts.c, which registers. */
#pragma once

#include "watch/registration.h"
#include "watch/rounds.h"
#include "watch/watcher.h"

struct watcher {
    struct watch_settings settings;
    struct watch_listener listener;
    struct host_listener hosts;
    struct rounds rounds;
    size_t process_count; /* without the witnesses */
    struct watch_totals departed;
    const struct host_message *exiting; /* while its host waits for the report */
};

/* NULL if there is none, or it is only a witness. */
struct process *watcher_find(const struct watcher *watcher, pid_t pid);
void watcher_admit(struct watcher *watcher, struct process *process);
/* Reports its last words, and destroys it. */
void watcher_conclude(struct watcher *watcher, struct process *process);

void watcher_take_registrations(struct watcher *watcher);
