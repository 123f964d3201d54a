/* Starts a sandbox process, shut in and with nothing of a host in it yet. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct sandbox_process {
    pid_t pid; /* 0 if there is none */
    int channel;
    clockid_t clock; /* of its CPU time */
};

/* It has been sent its filter, and answers REPORT_READY unless the system forbids it. False, with
 * errno, if there is no process. One that `gives_way` has the lowest priority. */
bool sandbox_process_start(struct sandbox_process *process, bool gives_way);
/* Returns its wait status. */
int sandbox_process_end(struct sandbox_process *process);
