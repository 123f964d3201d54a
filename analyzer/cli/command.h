/* What did the user ask for, and how does the answer reach them? main.c parses the options and
 * calls one of the commands below. A command points a watcher at processes: ones that it starts
 * (launch.h) or that it is given (attaching.h). The reporter passes what the watcher finds to every
 * output, and conclusion.h turns the whole of it into a last line and an exit status. */
#pragma once

#include "cli/options.h"

struct command {
    enum command_id id;
    const char *name;
    const char *operand;  /* "PID"; NULL if it takes none */
    const char *operands; /* in full, if it takes several */
    const char *purpose;  /* one line; NULL hides the command from --help */
    const char *details;  /* closes its --help */
    int (*main)(const struct options *options);
};

extern const struct command run_command, check_command, attach_command, scan_command,
    report_command, top_command, watch_command;
