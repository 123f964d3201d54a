#include "capture/stacks/layout.h"

#include "base/hash.h"
#include "base/id_table.h"
#include "base/macros.h"

#include <libiberty/libiberty.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

enum { LARGEST_COPY = 512 << 20 };

/* The workers of a server map the same files, and so do most programs. Each is opened once. */
static struct id_table open_files;

struct open_file {
    struct binary binary;
    unsigned users;
};

static void close_file(void *open_file)
{
    binary_close(&((struct open_file *)open_file)->binary);
}

static void unload(struct layout *layout, struct loaded_module *loaded)
{
    struct open_file *file = id_table_find(&open_files, loaded->file_key);
    if (file && !--file->users)
        id_table_remove(&open_files, loaded->file_key, close_file);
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

/* Inode numbers repeat among snapshots and layers, and a file may be written over. So its start,
 * with the headers and the build id, is part of the key. 0 if there is none. */
static uint64_t key_of_file(struct target *target, const struct mapping *start)
{
    uint8_t head[1024];
    if (!target_is_live(target) || !start->inode ||
        !target_read(target, start->start, head, sizeof head))
        return 0;
    uint64_t place = hash_number(hash_number(HASH_SEED, start->device), start->inode);
    return hash_bytes(hash_text(place, start->path), head, sizeof head);
}

static void share_or_open_binary(struct layout *layout, const struct mapping *start,
                                 struct loaded_module *loaded)
{
    struct binary *binary = &loaded->module.binary;
    uint64_t key = key_of_file(layout->search.target, start);
    struct open_file *file = id_table_find(&open_files, key);
    if (file) {
        *binary = binary_share(&file->binary);
    } else {
        open_binary(layout, start, binary);
        if (!key || !binary->elf || binary->copy)
            return;
        file = ID_TABLE_GET(&open_files, key, struct open_file);
        file->binary = binary_share(binary);
    }
    file->users++;
    loaded->file_key = key;
}

static struct loaded_module *load(struct layout *layout, const struct mapping *start)
{
    struct loaded_module *loaded = XNEW(struct loaded_module);
    *loaded = (struct loaded_module){.start = start->start, .inode = start->inode};
    struct module *module = &loaded->module;
    layout->loading = true;
    share_or_open_binary(layout, start, loaded);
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

/* Of several, the one whose owner comes last in `enum module_owner`. */
uint64_t layout_find_export(struct layout *layout, const char *name, bool hooked)
{
    const struct memory_map *map = target_memory_map(layout->search.target, false);
    uint64_t best = 0;
    enum module_owner best_owner = OWNER_USER;
    /* Downwards is the order of loading. */
    for (const struct mapping *mapping = map->mappings + map->count; mapping-- != map->mappings;) {
        const struct loaded_module *loaded = mapping->executable && *mapping->path == '/'
                                                 ? layout_module_at(layout, mapping->start)
                                                 : NULL;
        if (!loaded || (best && loaded->module.owner <= best_owner) ||
            (loaded->module.owner == OWNER_HOOKS && !hooked))
            continue;
        uint64_t address = symbols_find(&loaded->module.exports, name, NULL);
        if (address) {
            best = loaded->bias + address;
            best_owner = loaded->module.owner;
        }
    }
    return best;
}
