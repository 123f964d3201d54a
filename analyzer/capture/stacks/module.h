/* A program or library, with all that names its addresses. Each part is loaded on first use. */
#pragma once

#include "capture/stacks/debug_info.h"
#include "capture/stacks/ownership.h"

struct module {
    const char *path, *build_id; /* stored; the build id may be NULL */
    enum module_owner owner;
    struct binary binary; /* empty if the file is not to be had */
    struct symbol_table exports;
    const struct debug_search *search;
    struct store *store;

    bool sought_debug_file, sought_lines;
    struct binary debug_file;
    struct symbol_table symbols;
    struct debug_info *debug_info;
};

/* Frees what the module holds, its binary included. */
void module_deinit(struct module *module);

/* These take and give addresses of the ELF file. */

/* The frames of the code at `address`, innermost first: at least one. With `likely_libc`, a frame
 * that has no source file is a library's. */
const struct stack *module_frames_at(struct module *module, uint64_t address, bool likely_libc);
/* NULL if unknown. */
const char *module_function_at(struct module *module, uint64_t address);
/* 0 if unknown. */
uint64_t module_find_symbol(struct module *module, const char *name, const char *source_file);
