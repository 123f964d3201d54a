#pragma once

#include "cli/options.h"

struct command {
    enum command_id id;
    const char *name;
    const char *operand; /* "PID"; NULL if it takes none */
    const char *purpose; /* one line; NULL hides the command from --help */
    const char *details; /* closes its --help */
    int (*main)(const struct options *options);
};

extern const struct command run_command, check_command, attach_command, report_command, top_command,
    watch_command;
