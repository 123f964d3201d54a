/* Running the real products. Every wait is for an event; it fails the test, showing all that the
 * process wrote, if the event can no longer come or takes too long. Whatever a test started is
 * killed when the test ends in any way, even what has left its process group. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#define ARGS(...) ((const char *const[]){__VA_ARGS__, NULL})

enum via {
    VIA_PLAIN,   /* the command as it is: to attach to, or to compare with */
    VIA_PRELOAD, /* bare LD_PRELOAD */
    VIA_RUN,
    VIA_CHECK,
};

struct launch {
    const char *const *argv; /* looked up on PATH */
    enum via via;
    const char *const *options; /* poolwatch's, without dashes: ARGS("stall=200ms") */
    const char *const *env;     /* "NAME=value" sets, "NAME" unsets */
    const char *directory;      /* the scratch folder by default */
    const char *input;          /* all of stdin; by default it stays open for process_send() */
};

struct process {
    pid_t pid; /* under `run` and `check`, that of poolwatch; it leads a process group */
    bool exited;
    int status; /* once exited: as a shell gives it, so 128 + signal if killed */
    const char *out_path, *err_path, *json_path, *recordings;
    int stdin_fd, keeper_fd;
};

/* START(.via = VIA_RUN, .argv = ARGS(sample("sleepers")), .options = ARGS("stall=200ms")).
 * Unless it is plain, the process is also given `json=<json_path>`. */
#define START(...) process_start(&(struct launch){__VA_ARGS__})
struct process *process_start(const struct launch *launch);
/* The same, and then process_finish(). */
#define RUN(...) process_finish(START(__VA_ARGS__))
/* POOLWATCH("report", path): runs the command with just these arguments, to its end. */
#define POOLWATCH(...) RUN(.argv = ARGS(POOLWATCH_PATH, __VA_ARGS__))
/* Starts `poolwatch attach --json=<json_path> --OPTION... PID`. `options` may be NULL. */
struct process *start_attach(pid_t pid, const char *const *options);

/* Waits until stdout or stderr holds `text`, and gives that stream from there on. */
const char *await_output(struct process *process, const char *text);
/* Waits until `holds`, which is asked again whenever a file in the scratch folder changes, and a
 * few times a second for other conditions. `what` names it in the failure. */
void await_condition(struct process *process, bool (*holds)(struct process *, void *),
                     void *context, const char *what);
/* Waits until the process itself exits, and gives its status. */
int await_exit(struct process *process);
/* Waits until all its descendants, a watcher included, are gone too. */
struct process *process_finish(struct process *process);
/* Kills it and all its descendants, and waits until they are gone. */
void process_kill(struct process *process);

void process_send(struct process *process, const char *text);
void process_close_stdin(struct process *process);

/* What it has written so far. */
const char *process_stdout(const struct process *process);
const char *process_stderr(const struct process *process);
/* Both, with its status, for the message of a failed assertion. */
const char *process_describe(const struct process *process);

/* Waits until it exits. */
void assert_status(struct process *process, int expected);
