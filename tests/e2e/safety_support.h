/* What the safety suites share. Their cases are in tests/programs/safety. */
#pragma once

#include "support/harness.h"

#define HOST(...) ARGS(fixture("safety_host"), __VA_ARGS__)

enum { NOBODY = 65534 };

/* Runs the command without and with the library, and requires the same status, 0, and the same
 * stdout. Gives the run with the library. Skips the test if the case lacks a privilege. */
struct process *assert_alike(const char *const *argv);
/* The same, and stderr stays empty. */
void assert_unnoticed(const char *const *argv);
/* The case is run with "hang", and its deadlock must be reported with the guilty function. */
struct process *assert_watched(const char *name);

/* The abstract socket of the side process whose tree has this root, and who listens on it. */
const char *watcher_name(pid_t root);
pid_t watcher_pid(pid_t root);
int connect_to(const char *name);
