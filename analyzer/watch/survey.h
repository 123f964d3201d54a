/* Which processes of a whole machine are worth a look? A look takes milliseconds, and a machine has
 * hundreds of processes. The survey hands the watcher two kinds, and takes them back once they are
 * calm:
 *
 * - those at whose sockets a client waits, which the kernel's tables tell for all at once;
 * - those that have more threads waiting in some place than any calm copy of the program had.
 *
 * To *sign* a process is to hash those places. After the first pass that is done for one whose use
 * of the CPU has just changed, as when it hangs, and for the others in turn, the busy ones most. */
#pragma once

#include "capture/target/machine.h"
#include "watch/watcher.h"

/* Set the first three, and zero the rest. */
struct survey {
    struct watcher *watcher;
    struct watch_listener listener; /* is told of a server that has clients and cannot be read */
    bool repeats;

    struct id_table processes, signatures, calm_places;
    struct client_search clients;
    pid_t newest_ids[2];
    size_t passes, looked_at;
    int hidden_listeners; /* that have a queue, and no process that may be read */
    int64_t passed_ms;    /* when the last pass was made; 0 before the first */
    int64_t spent_us, credit_us;
};

void survey_deinit(struct survey *survey);

/* Call it before each step of the watcher. True if it has given that a new process. */
bool survey_tend(struct survey *survey);

int64_t survey_due_in_ms(const struct survey *survey);

struct survey_totals {
    size_t pending; /* that are yet to be looked at */
    size_t skipped; /* as they showed no sign of trouble */
    size_t refused; /* that may not be read */
};

struct survey_totals survey_totals(const struct survey *survey);
