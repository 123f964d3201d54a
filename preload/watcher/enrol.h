/* The host's side of record/protocol.h. */
#pragma once

#include <stdbool.h>

/* Creates the record and hands it to the watcher, which it starts if need be. If that fails, it
 * says so in one line. True if there is a record, which `poolwatch attach` can use even so. */
bool enrol(void);

/* At exit: gives the watcher our stderr, and a moment to report the last hazards on it, if there
 * may be any, or to end before us. */
void enrol_announce_exit(bool has_news);
/* Tells the watcher of a change of stderr, or of a squeeze. */
void enrol_update(void);

/* The host has said who may trace it. There can be only one, so the watcher is not named. */
void enrol_leave_ptracer(void);

/* Before enrol(): asks the watcher to outlast us for a moment, since we may be about to daemonize.
 */
void enrol_as_confined(void);
/* Notes that --squeeze has lowered a count. True the first time. */
bool enrol_as_squeezed(void);
