#include "capture/stacks/debug_info.h"

#include "capture/stacks/inflater.h"

#include <elfutils/libdwelf.h>
#include <libiberty/libiberty.h>
#include <stdlib.h>
#include <utlist.h>

static struct debug_info *all_open;

/* If we do not hand the common file to libdw, it opens the path itself, whatever is there; so
 * without it the DWARF is of no use. */
static bool open_common_file(struct debug_info *info, const struct debug_search *search,
                             struct debug_wanted wanted)
{
    const void *id;
    ssize_t id_size = dwelf_dwarf_gnu_debugaltlink(info->dwarf, &wanted.link, &id);
    if (id_size <= 0)
        return true;
    char text[BUILD_ID_TEXT_BYTES];
    format_build_id(text, id, id_size);
    wanted.build_id = text;
    if (!debug_file_find(search, &wanted, &info->common_file) ||
        binary_section(&info->common_file, ".gnu_debugaltlink"))
        return false;
    info->common_dwarf = dwarf_begin_elf(info->common_file.elf, DWARF_C_READ, NULL);
    dwarf_setalt(info->dwarf, info->common_dwarf);
    return info->common_dwarf;
}

struct debug_info *debug_info_open(const struct binary *file, const struct debug_search *search,
                                   struct debug_wanted wanted)
{
    if (!binary_has_dwarf(file))
        return NULL;
    struct debug_info *info;
    LL_FOREACH(all_open, info)
        if (binary_is_same_file(&info->file, file)) {
            info->users++;
            return info;
        }
    info = XNEW(struct debug_info);
    *info = (struct debug_info){.file = binary_share(file), .users = 1};
    LL_PREPEND(all_open, info);
    info->inflaters = inflaters_open(info->file.elf);
    info->dwarf = dwarf_begin_elf(info->file.elf, DWARF_C_READ, NULL);
    if (!info->dwarf || !open_common_file(info, search, wanted)) {
        debug_info_close(info);
        return NULL;
    }
    info->lines = lines_open(info->dwarf);
    return info;
}

void debug_info_close(struct debug_info *info)
{
    if (!info || --info->users)
        return;
    LL_DELETE(all_open, info);
    lines_close(info->lines);
    dwarf_end(info->dwarf);
    dwarf_end(info->common_dwarf);
    inflaters_close(info->inflaters);
    binary_close(&info->common_file);
    binary_close(&info->file);
    free(info);
}
