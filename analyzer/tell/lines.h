/* The lines of a file as people save it: with a BOM, CRLF, blank lines and stray spaces. */
#pragma once

#include "base/error.h"

#include <stdio.h>

/* Gets a trimmed line that is not empty. Its error needs no file or line number. */
typedef bool line_reader(void *context, char *line, size_t number, struct error *error);

/* Stops at the first failure, whose message then starts with "PATH:LINE: ". */
bool read_lines(FILE *in, const char *path, size_t longest, line_reader *read, void *context,
                struct error *error);

/* In place. */
char *trimmed(char *text);
