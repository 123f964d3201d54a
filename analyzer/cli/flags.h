/* Options from the command line. */
#pragma once

#include "cli/command.h"

/* `argv[0]` is the command's name. Answers --help and exits. */
bool flags_parse(struct options *options, const struct command *command, char **argv,
                 struct error *error);
