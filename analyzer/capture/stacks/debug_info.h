/* The DWARF of one file, opened once however many processes run that file: compressed sections are
 * inflated on the heap, where they can outweigh all else that we hold for a process. */
#pragma once

#include "capture/stacks/debug_files.h"
#include "capture/stacks/lines.h"

struct debug_info {
    struct inflater *inflaters;
    struct lines *lines;

    struct binary file, common_file; /* dwz moves what several files have in common to another */
    Dwarf *dwarf, *common_dwarf;
    size_t users;
    struct debug_info *next;
};

/* NULL if `file` has none that can be used. A file that it refers to is looked for as `wanted`
 * says, under the name and build id that `file` gives. `file` need not outlive the result. */
struct debug_info *debug_info_open(const struct binary *file, const struct debug_search *search,
                                   struct debug_wanted wanted);
void debug_info_close(struct debug_info *info);
