/* Looks at a fixture through the analyzer's own interfaces. */
#pragma once

#include "capture/stacks/stacks.h"
#include "support/harness.h"

#define WAITS_SOURCE SOURCE_DIR "/tests/programs/stacks/waits.c"
#define OWN_ACCESS ((struct live_access){.mem_fd = -1, .maps_fd = -1})

struct probe {
    struct target *target;
    struct stacks *stacks;
    struct snapshot snapshot;
};

/* Starts a fixture, and waits until it is ready and all its threads wait. */
struct process *start_waiting(const char *const *argv);
/* The same wait, for one of its descendants. */
void await_waiting(struct process *process, pid_t pid);

/* Takes over the target, and inspects its threads. Closed when the test ends. */
struct probe *probe_target(struct target *target, const char *const *debug_dirs);
struct probe *probe_process(pid_t pid, const char *const *debug_dirs);
struct target *open_live(pid_t pid, struct live_access access);

struct thread *probe_thread(struct probe *probe, const char *name);
const struct stack *probe_stack(struct probe *probe, const char *name);

/* The functions of the user's own frames, innermost first, with spaces between. */
const char *own_functions(const struct stack *stack);
const char *describe_stack(const struct stack *stack);
void assert_own_functions(const struct stack *stack, const char *expected);
void assert_line(const struct frame *frame, const char *source, const char *marker);

/* Runs a tool, which must succeed. */
#define TOOL(name, ...) assert_status(RUN(.argv = ARGS(program(name), __VA_ARGS__)), 0)
/* Copies a file into the scratch folder. */
const char *copy_of(const char *path, const char *name);
void require_root(void);
