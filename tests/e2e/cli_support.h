/* What the tests of the command share. */
#pragma once

#include "support/harness.h"

#define SHELL(...) ARGS("sh", "-c", textf(__VA_ARGS__))
#define POOL(mode) ARGS(fixture("cli_pool"), mode)

/* The id that a fixture announces with "ready PID". */
pid_t await_ready(struct process *process);
/* Waits until /proc shows `pid` in this state, or in any other if not `wanted`. */
void await_state(struct process *process, pid_t pid, char state, bool wanted);
/* Waits until the file exists and holds `text` so many times. */
void await_in_file(struct process *process, const char *path, const char *text, size_t times);
const char *last_line(const char *text);
/* Those of its first thread, as "PID PID ". */
const char *children_of(pid_t pid);
