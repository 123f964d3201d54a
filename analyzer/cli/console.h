/* This process's stderr, which may be closed, full, or shared with a host. */
#pragma once

#include "cli/options.h"

void console_write(const char *text);
/* One line, after "poolwatch: ". Returns false, like fail(). */
bool complain(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Writes what was held up, if that is possible now. */
void console_tend(void);
/* The same, with a little patience. */
void console_finish(void);

/* Lets go of stderr. From now on, the console is syslog. */
void console_detach(void);

bool wants_colour(enum colour choice, int fd);
