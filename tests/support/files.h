/* Paths, files and strings for tests. A call that cannot do its job fails the test, and what a call
 * returns lives until the test ends. */
#pragma once

#include <stddef.h>

/* Also defined, as string literals: SOURCE_DIR and BUILD_DIR. */
#define POOLWATCH_PATH (BUILD_DIR "/bin/poolwatch")
#define LIBRARY_PATH (BUILD_DIR "/lib/libpoolwatch.so")

/* These give a full path, or skip the test and say what is missing. */
const char *fixture(const char *name); /* built by add_fixture() */
const char *program(const char *name); /* on PATH */

const char *sample(const char *name);

/* A path in this test's own folder, which is removed however the test ends. */
const char *scratch(const char *name);
/* Writes a file there and gives its path. */
const char *scratch_file(const char *name, const char *content);
const char *scratch_bytes(const char *name, const void *bytes, size_t size);

/* Ends in a NUL that `size`, which may be NULL, does not count. */
const char *read_file(const char *path, size_t *size);
/* The number of the one line in a file that holds `marker`. */
int marked_line(const char *path, const char *marker);

const char *textf(const char *format, ...) __attribute__((format(printf, 1, 2)));
size_t count_of_text(const char *text, const char *part);
void assert_contains(const char *text, const char *part);
void assert_lacks(const char *text, const char *part);
