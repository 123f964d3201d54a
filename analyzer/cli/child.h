/* CMD, with this process standing in for it: signals go down, and stops and the exit status come
 * up. It stays in this process group, so the terminal and job control treat the two as one. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct child {
    pid_t pid;
    int signals; /* readable when child_attend() has something to do */
    bool ended;
    int wait_status;
    bool stop_requested;
};

/* Returns 0, or complains and returns the status to exit with. With `tied`, CMD is killed if this
 * process is. */
int child_start(struct child *child, char **argv, bool tied);

/* Executes CMD in this process, with the signals and limits that it inherited. Returns errno. */
int child_exec(char **argv);
/* Returns the status to exit with. */
int child_complain_of_exec(const char *name, int cause);

/* Passes signals on, and reaps every child that has ended. Does not wait. */
void child_attend(struct child *child);
/* The same, once there is something to do or `limit_ms` (or -1) have passed. */
void child_await(struct child *child, int limit_ms);

/* Dies of CMD's signal if it died of one, so that a shell's loop ends on Ctrl-C. */
void child_follow_in_death(const struct child *child);
/* Ends this process by the signal, with no core file. */
void die_of(int signal);
