#include "capture/stacks/layout.h"

#include "base/macros.h"

#include <libiberty/libiberty.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

enum { LARGEST_COPY = 512 << 20 };

static void unload(struct layout *layout, struct loaded_module *loaded)
{
    LL_DELETE(layout->modules, loaded);
    rule_index_deinit(&loaded->rules);
    module_deinit(&loaded->module);
    free(loaded);
}

void layout_deinit(struct layout *layout)
{
    while (layout->modules)
        unload(layout, layout->modules);
}

static bool starts_at(const struct loaded_module *loaded, const struct mapping *mapping)
{
    return mapping && loaded->start == mapping->start && loaded->inode == mapping->inode;
}

bool layout_update(struct layout *layout)
{
    const struct memory_map *map = target_memory_map(layout->search.target, false);
    if (layout->files == map->files)
        return false;
    layout->files = map->files;
    struct loaded_module *loaded, *next;
    LL_FOREACH_SAFE(layout->modules, loaded, next)
        if (!starts_at(loaded, memory_map_find(map, loaded->start)))
            unload(layout, loaded);
    return true;
}

/* Only the build id in its memory tells whether a file is still the one in a core. */
static void open_for_core(struct layout *layout, const struct mapping *start, struct binary *file)
{
    struct binary head;
    if (!binary_from_memory(&head, layout->search.target, start, PAGE_BYTES)) {
        if (file->elf)
            fail(&layout->trouble,
                 "the core lacks the build id of %s; set bit 4 of coredump_filter", start->path);
        binary_close(file);
        return;
    }
    const char *fault = file->elf ? "has changed since the core was made" : "is missing";
    if (!file->elf || strcmp(file->build_id, head.build_id) != 0) {
        binary_close(file);
        struct debug_wanted wanted = {
            .path = start->path, .build_id = head.build_id, .code = true, .download = true};
        /* gcore saves all of a file that was deleted. */
        if (!debug_file_find(&layout->search, &wanted, file) &&
            !(binary_from_memory(file, layout->search.target, start, LARGEST_COPY) &&
              !file->has_holes))
            fail(&layout->trouble, "%s %s; give the folder of the right file with --debug-dir",
                 start->path, fault);
    }
    binary_close(&head);
}

static void open_binary(struct layout *layout, const struct mapping *start, struct binary *file)
{
    struct target *target = layout->search.target;
    int fd = target_open_mapped(target, start);
    binary_open(file, fd);
    if (target_is_core(target) && *start->path == '/')
        open_for_core(layout, start, file);
    else if (fd < 0)
        binary_from_memory(file, target, start, LARGEST_COPY);
}

static struct loaded_module *load(struct layout *layout, const struct mapping *start)
{
    struct loaded_module *loaded = XNEW(struct loaded_module);
    *loaded = (struct loaded_module){.start = start->start, .inode = start->inode};
    struct module *module = &loaded->module;
    layout->loading = true;
    open_binary(layout, start, &module->binary);
    layout->loading = false;
    const Elf64_Phdr *first = binary_segment(&module->binary, PT_LOAD);
    loaded->bias = start->start - (first ? first->p_vaddr - first->p_offset : 0);
    rule_index_init(&loaded->rules, &module->binary, loaded->bias);
    module->path = store_text(layout->store, start->path);
    module->build_id = store_text(layout->store, module->binary.build_id);
    loaded->is_program = target_is_program(layout->search.target, start);
    module->owner = owner_of_module(start->path, loaded->is_program);
    module->exports = binary_exports(&module->binary, loaded->bias);
    module->search = &layout->search;
    module->store = layout->store;
    LL_PREPEND(layout->modules, loaded);
    return loaded;
}

struct loaded_module *layout_module_at(struct layout *layout, uint64_t address)
{
    const struct memory_map *map = target_memory_map(layout->search.target, false);
    const struct mapping *mapping = memory_map_find(map, address);
    const struct mapping *start = mapping ? memory_map_file_start(map, mapping) : NULL;
    if (!start)
        return NULL;
    struct loaded_module *loaded = layout->modules;
    while (loaded && !starts_at(loaded, start))
        loaded = loaded->next;
    if (!loaded)
        loaded = load(layout, start);
    return loaded->module.binary.elf ? loaded : NULL;
}

struct code loaded_bytes_at(const struct loaded_module *loaded, uint64_t address)
{
    struct code code = binary_bytes_at(&loaded->module.binary, address - loaded->bias);
    code.address = address;
    return code;
}

size_t layout_read_file(void *context, uint64_t address, void *buffer, size_t size)
{
    struct layout *layout = context;
    /* Looking for a file reads the target too, which leads back here. */
    const struct loaded_module *loaded = layout->loading ? NULL : layout_module_at(layout, address);
    struct code bytes = loaded ? loaded_bytes_at(loaded, address) : (struct code){0};
    size = MIN(size, bytes.size);
    return size && code_read(bytes, address, buffer, size) ? size : 0;
}

static uint64_t find_export_of(struct layout *layout, const char *name, enum module_owner owner)
{
    const struct memory_map *map = target_memory_map(layout->search.target, false);
    /* Downwards is the order of loading, so libc comes early. */
    for (const struct mapping *mapping = map->mappings + map->count; mapping-- != map->mappings;) {
        if (!mapping->executable || *mapping->path != '/' ||
            owner_of_module(mapping->path, false) != owner)
            continue;
        const struct loaded_module *loaded = layout_module_at(layout, mapping->start);
        uint64_t address = loaded ? symbols_find(&loaded->module.exports, name, NULL) : 0;
        if (address)
            return loaded->bias + address;
    }
    return 0;
}

uint64_t layout_find_export(struct layout *layout, const char *name, bool hooked)
{
    static const enum module_owner order[] = {OWNER_HOOKS, OWNER_RUNTIME, OWNER_SYSTEM, OWNER_USER};
    uint64_t address = 0;
    for (size_t i = !hooked; !address && i < COUNT_OF(order); i++)
        address = find_export_of(layout, name, order[i]);
    return address;
}
