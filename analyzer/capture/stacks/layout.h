/* The modules of one target, and where each is loaded. */
#pragma once

#include "capture/stacks/module.h"
#include "capture/stacks/rule_index.h"

struct loaded_module {
    struct module module;
    uint64_t start, inode; /* of its first mapping */
    uint64_t bias;         /* added to the file's addresses */
    uint64_t file_key;     /* under which other targets share its file; or 0 */
    bool is_program;
    struct rule_index rules;
    struct loaded_module *next;
};

struct layout {
    struct debug_search search;
    struct store *store;
    uint64_t files; /* of the map that the modules are from */
    struct loaded_module *modules;
    bool loading;
    struct error trouble; /* the last module that could not be had, if any */
};

void layout_deinit(struct layout *layout);
/* Drops the modules that are no longer mapped. True if the mapped files have changed. */
bool layout_update(struct layout *layout);

/* NULL unless the address is in an ELF file. */
struct loaded_module *layout_module_at(struct layout *layout, uint64_t address);
/* From `address` on, as the file has it. */
struct code loaded_bytes_at(const struct loaded_module *loaded, uint64_t address);

/* A `file_reader`, whose context is a layout. */
size_t layout_read_file(void *context, uint64_t address, void *buffer, size_t size);

/* The address of an exported function: that of its hook if `hooked` and there is one. Else 0. */
uint64_t layout_find_export(struct layout *layout, const char *name, bool hooked);
