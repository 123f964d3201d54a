/* A file that reports are appended to. A new one is private to its owner, since reports name
 * source files, functions and peers. One that was rotated or removed is opened anew. */
#pragma once

#include "base/error.h"
#include "cli/buffered_writer.h"

#include <sys/types.h>

/* All zero, it is not in use. */
struct output_file {
    const char *pattern; /* a path in which "%p" is a process id, or "-" for stdout */
    struct buffered_writer writer;
    struct error trouble; /* the first failure; empty if there was none */
};

enum output_mode { OUTPUT_APPEND, OUTPUT_REPLACE };

/* A NULL pattern or a failure leaves the file not in use. */
bool output_file_open(struct output_file *file, const char *pattern, enum output_mode mode,
                      struct error *error);
/* False if the text is not written and may never be. */
bool output_file_append(struct output_file *file, pid_t pid, const char *text);
/* Writes what was held up, if that is possible now. */
void output_file_tend(struct output_file *file);
void output_file_close(struct output_file *file);

/* For the caller to free. */
char *path_for_pid(const char *pattern, pid_t pid);
