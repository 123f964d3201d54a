/* Descriptor 2 is not always stderr: a host that has closed it gets that number for the next file
 * or connection that it opens. It is stderr while it holds what the host started with, or what the
 * host has put there on purpose. */
#pragma once

#include "record/protocol.h"

/* Takes what descriptor 2 holds now for stderr. */
void stderr_note(void);
struct file_id stderr_file(void);
bool stderr_is_open(void);

/* "poolwatch: not watching pid N: WHAT: ERROR" on stderr, where that is harmless. `failure` is
 * -errno. */
void say_unwatched(const char *what, long failure);
