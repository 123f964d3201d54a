/* Finds the files that hold what was stripped from a binary. None is used unless its build id or
 * checksum is the one asked for. */
#pragma once

#include "capture/stacks/binary.h"

struct debug_search {
    struct target *target;   /* NULL for a saved report */
    const char *const *dirs; /* the user's; NULL-terminated, or NULL */
};

struct debug_wanted {
    const char *path;     /* of the stripped binary */
    const char *build_id; /* "" if it has none */
    const char *link;     /* the name that it gives for the file, or NULL */
    uint32_t checksum;    /* of that file, for want of a build id */
    bool code;            /* a copy of the binary itself, rather than its symbols */
    bool download;        /* from debuginfod, if the user has configured it */
};

bool debug_file_find(const struct debug_search *search, const struct debug_wanted *wanted,
                     struct binary *found);

/* debuginfod.c: a descriptor for the downloaded file, or -1. */
int debuginfod_download(const struct debug_wanted *wanted);
