#include "capture/stacks/debug_files.h"

#include "base/macros.h"
#include "base/scoped.h"

#include <dirent.h>
#include <libiberty/libiberty.h>
#include <limits.h>
#include <stdarg.h>
#include <string.h>
#include <zlib.h>

#define SYSTEM_DIR "/usr/lib/debug"

/* One place to search: the target's file system, or without a target our own. */
struct attempt {
    struct target *target;
    const struct debug_wanted *wanted;
    struct binary *found;
    bool symbols_will_do;
};

static bool holds_enough(const struct binary *file, const struct attempt *attempt)
{
    if (attempt->wanted->code)
        return binary_section(file, ".text");
    return binary_section(file, ".debug_str") || binary_has_dwarf(file) ||
           (attempt->symbols_will_do && binary_section(file, ".symtab"));
}

static bool is_wanted(const struct binary *file, const struct debug_wanted *wanted)
{
    if (*wanted->build_id)
        return strcmp(file->build_id, wanted->build_id) == 0;
    return wanted->link && crc32_z(0, file->bytes, file->size) == wanted->checksum;
}

static bool try_fd(const struct attempt *attempt, int fd)
{
    if (binary_open(attempt->found, fd) && holds_enough(attempt->found, attempt) &&
        is_wanted(attempt->found, attempt->wanted))
        return true;
    binary_close(attempt->found);
    return false;
}

__attribute__((format(printf, 2, 3))) static bool try_path(const struct attempt *attempt,
                                                           const char *format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    return try_fd(attempt, attempt->target ? target_open_file(attempt->target, path)
                                           : open_regular_file(path));
}

static bool try_build_id(const struct attempt *attempt, const char *dir)
{
    const char *id = attempt->wanted->build_id;
    return *id && try_path(attempt, "%s/.build-id/%.2s/%s.debug", dir, id, id + 2);
}

/* Where debuggers look. */
static bool try_link(const struct attempt *attempt)
{
    const char *link = attempt->wanted->link;
    if (!link)
        return false;
    if (*link == '/')
        return try_path(attempt, "%s", link);
    const char *path = attempt->wanted->path;
    SCOPED_FREE char *home = xstrndup(path, MAX(lbasename(path) - path, 1) - 1);
    return try_path(attempt, "%s/%s", home, link) ||
           try_path(attempt, "%s/.debug/%s", home, link) ||
           try_path(attempt, SYSTEM_DIR "%s/%s", home, link);
}

/* Laid out like the system's or like a debuginfod cache, or just a folder of unstripped files. */
static bool try_user_dir(const struct attempt *attempt, const char *dir)
{
    const struct debug_wanted *wanted = attempt->wanted;
    return try_build_id(attempt, dir) ||
           (wanted->link && try_path(attempt, "%s/%s", dir, lbasename(wanted->link))) ||
           try_path(attempt, "%s/%s.debug", dir, lbasename(wanted->path)) ||
           try_path(attempt, "%s/%s", dir, lbasename(wanted->path)) ||
           try_path(attempt, "%s/%s.debug", dir, wanted->path) ||
           try_path(attempt, "%s/%s", dir, wanted->path) ||
           try_path(attempt, "%s/%s/debuginfo", dir, wanted->build_id);
}

/* A folder that the user has named is worth a look at each of its files. */
static bool try_every_file(const struct attempt *attempt, const char *dir)
{
    DIR *files = *attempt->wanted->build_id ? opendir(dir) : NULL;
    if (!files)
        return false;
    bool found = false;
    for (const struct dirent *entry; !found && (entry = readdir(files));)
        found = try_path(attempt, "%s/%s", dir, entry->d_name);
    closedir(files);
    return found;
}

static bool is_hexadecimal(const char *text)
{
    size_t length = strspn(text, "0123456789abcdef");
    return !text[length] && length % 2 == 0;
}

static bool try_disks(const struct debug_search *search, const struct attempt *here)
{
    struct attempt there = *here;
    there.target = search->target;
    for (const char *const *dir = search->dirs; dir && *dir; dir++)
        if (try_user_dir(here, *dir) || try_every_file(here, *dir))
            return true;
    if (try_build_id(&there, SYSTEM_DIR) || try_link(&there))
        return true;
    return search->target ? try_build_id(here, SYSTEM_DIR)
                          : try_path(here, "%s", here->wanted->path);
}

bool debug_file_find(const struct debug_search *search, const struct debug_wanted *wanted,
                     struct binary *found)
{
    struct attempt here = {.wanted = wanted, .found = found};
    if (!is_hexadecimal(wanted->build_id))
        return false;
    if (try_disks(search, &here) ||
        (wanted->download && *wanted->build_id && try_fd(&here, debuginfod_download(wanted))))
        return true;
    here.symbols_will_do = true;
    return try_disks(search, &here);
}
