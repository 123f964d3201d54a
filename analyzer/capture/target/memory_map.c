#include "base/hash.h"
#include "base/macros.h"
#include "capture/target/backend.h"

#include <libiberty/libiberty.h>
#include <stdlib.h>
#include <sys/sysmacros.h>

void drop_deleted_mark(char *path)
{
    static const char mark[] = " (deleted)";
    size_t length = strlen(path);
    if (length >= strlen(mark) && strcmp(path + length - strlen(mark), mark) == 0)
        path[length - strlen(mark)] = '\0';
}

static char *next_field(char *text)
{
    text = strchrnul(text, ' ');
    return text + strspn(text, " ");
}

/* "start-end perms offset device inode path". sscanf would be a tenth of an attach. */
static bool parse_line(char *line, struct mapping *mapping)
{
    char *rest;
    mapping->start = strtoull(line, &rest, 16);
    if (*rest != '-')
        return false;
    mapping->end = strtoull(rest + 1, &rest, 16);
    char *permissions = next_field(rest);
    char *offset = next_field(permissions);
    char *device = next_field(offset);
    char *inode = next_field(device);
    if (!*inode)
        return false;
    char *path = next_field(inode);
    drop_deleted_mark(path);
    mapping->executable = permissions[2] == 'x';
    mapping->read_only = permissions[0] == 'r' && permissions[1] != 'w';
    mapping->shared = permissions[3] == 's';
    mapping->is_reserved = permissions[0] != 'r';
    mapping->is_first_stack = strcmp(path, "[stack]") == 0;
    mapping->file_offset = strtoull(offset, NULL, 16);
    unsigned major = strtoul(device, &rest, 16);
    mapping->device = makedev(major, *rest == ':' ? strtoul(rest + 1, NULL, 16) : 0);
    mapping->inode = strtoull(inode, NULL, 10);
    mapping->path = *path == '/' || strcmp(path, VDSO_PATH) == 0 ? path : "";
    return true;
}

struct memory_map *memory_map_parse(char *text)
{
    size_t lines = 1;
    for (const char *end = text; (end = strchr(end, '\n')); end++)
        lines++;
    struct mapping *mappings = XNEWVEC(struct mapping, lines);
    size_t count = 0;
    for (char *rest = text; rest;)
        count += parse_line(strsep(&rest, "\n"), &mappings[count]);
    return memory_map_new(mappings, count, text);
}

static int by_start(const void *left, const void *right)
{
    const struct mapping *a = left, *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

/* A JIT compiler maps pieces of one memfd all the time, which makes no new file. */
static bool marks_a_file(const struct mapping *mapping)
{
    static const char memfd[] = "/memfd:";
    if (!*mapping->path)
        return false;
    return mapping->file_offset == 0 ||
           (mapping->executable && strncmp(mapping->path, memfd, strlen(memfd)) != 0);
}

struct memory_map *memory_map_new(struct mapping *mappings, size_t count, char *text)
{
    struct memory_map *map = XNEW(struct memory_map);
    *map = (struct memory_map){.mappings = mappings, .files = HASH_SEED};
    map->text = text;
    qsort(mappings, count, sizeof *mappings, by_start);
    uint64_t end = 0;
    FOR_EACH(mapping, mappings, count) {
        if (mapping->start < end || mapping->end <= mapping->start)
            continue;
        end = mapping->end;
        if (marks_a_file(mapping))
            map->files = hash_number(hash_number(map->files, mapping->start), mapping->inode);
        mappings[map->count++] = *mapping;
    }
    return map;
}

void memory_map_free(struct memory_map *map)
{
    if (!map)
        return;
    free(map->mappings);
    free(map->text);
    free(map);
}

static int locate(const void *key, const void *element)
{
    uint64_t address = *(const uint64_t *)key;
    const struct mapping *mapping = element;
    return (address >= mapping->end) - (address < mapping->start);
}

const struct mapping *memory_map_find(const struct memory_map *map, uint64_t address)
{
    address = plain_address(address);
    return bsearch(&address, map->mappings, map->count, sizeof *map->mappings, locate);
}

const struct mapping *memory_map_file_start(const struct memory_map *map,
                                            const struct mapping *mapping)
{
    enum { MOST_PIECES = 64 };
    const struct mapping *start = NULL;
    size_t index = mapping - map->mappings;
    for (size_t back = 0; back <= MIN(index, MOST_PIECES) && *mapping->path; back++) {
        const struct mapping *piece = mapping - back;
        bool same_file = piece->inode == mapping->inode && strcmp(piece->path, mapping->path) == 0;
        /* lld and mold start several segments of a small file within its first page. */
        if (start && !(same_file && piece->file_offset == 0 && piece->end == start->start &&
                       piece->end - piece->start == page_bytes()))
            break;
        if (same_file && piece->file_offset == 0)
            start = piece;
    }
    return start;
}
