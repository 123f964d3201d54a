/* safety_host CASE [hang]: does something awkward, and prints all that it can observe. */
#pragma once

#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/types.h>
#include <unistd.h>

enum { STATUS_UNAVAILABLE = 77, NOBODY = 65534 };

struct host_case {
    const char *name;
    void (*run)(void);
};

#define CASE(name)                                                                         \
    static void case_##name(void);                                                         \
    __attribute__((used, section("cases"))) static const struct host_case entry_##name = { \
        #name, case_##name};                                                               \
    static void case_##name(void)

extern char **arguments;
bool is_case(char **argv, const char *name);
/* Executes this program again. */
void become_case(char *name);

/* Prints the value, and errno if it is negative. */
#define NOTE(expression) note(#expression, (long)(expression))
long note(const char *what, long value);
/* For what takes a privilege that the test may lack. */
#define NEED(condition) need(#condition, condition)
void need(const char *what, bool holds);

/* The part that is in use, or NULL. */
void *find_record(size_t *size);

pthread_t start_thread(void *(*routine)(void *), void *argument);
/* Runs a function in a child process, and notes how that ends. */
void in_child(void (*function)(void));
/* Those in `flags`, and one for mounts, which no other process then sees. */
void enter_namespaces(int flags);

/* If set, workers run each task through this. */
extern void (*task_runner)(void (*task)(void));
/* Runs tasks in a pool, and joins its workers. */
void use_threads(void);
/* The same, but a task waits for another, which a spare worker runs. */
void risk_deadlock(void);
/* use_threads(), or with "hang", a deadlock, to show that the process is watched. */
void finale(void);
/* Workers sleep briefly in each task and never run out of tasks, until stdin ends. */
void stay_busy(void);
