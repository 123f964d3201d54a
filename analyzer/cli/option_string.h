/* Options in the form of POOLWATCH_OPTIONS: stall=2s:all:on-finding="notify a:b" */
#pragma once

#include "cli/options.h"

#define OPTIONS_VARIABLE "POOLWATCH_OPTIONS"

/* Applies the setting at `*cursor`, unless a flag has, and moves on to the next or to the end of
 * the text. It does so after a failure too. */
bool option_string_next(struct options *options, const char **cursor, struct error *error);
