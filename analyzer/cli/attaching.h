/* What `attach` and `top` share: one process that somebody else started. */
#pragma once

#include "watch/watcher.h"

/* These two complain when they fail. */
pid_t attaching_parse_pid(const char *text); /* 0 if it is no process id */
bool attaching_adopt(struct watcher *watcher, pid_t pid);
