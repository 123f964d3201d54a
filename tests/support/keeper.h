/* Cleaning up after a test that passes, fails, crashes or is killed. The work is done by separate
 * processes, which notice that the test's end of a pipe has closed. */
#pragma once

#include <stdbool.h>

/* Removes `folder` once the test and all its keepers are gone. */
bool keep_folder(const char *folder);

/* Runs `command` in a new process under a keeper, which adopts all its descendants, and kills them
 * when the socket returned is shut down or closed. The socket yields two ints, the command's pid
 * and then its wait status, and reads end-of-file when no descendant is left. Returns -1 on
 * failure. */
int keep_command(void (*command)(const void *argument), const void *argument);
