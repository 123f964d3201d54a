#include "capture/stacks/module.h"

#include "base/macros.h"
#include "capture/stacks/demangle.h"

#include <elfutils/libdwelf.h>

void module_deinit(struct module *module)
{
    debug_info_close(module->debug_info);
    binary_close(&module->debug_file);
    binary_close(&module->binary);
}

/* A runtime's frames are folded away, and inflating libc's DWARF takes longer than all the rest. */
static bool deserves_lines(const struct module *module)
{
    return module->owner == OWNER_USER || module->owner == OWNER_SYSTEM;
}

static void load_symbols(struct module *module)
{
    if (module->sought_debug_file)
        return;
    module->sought_debug_file = true;
    module->symbols = binary_symbols(&module->binary);
    if (module->symbols.count && (binary_has_dwarf(&module->binary) || !deserves_lines(module)))
        return;
    struct debug_wanted wanted = {.path = module->path,
                                  .build_id = module->build_id ? module->build_id : "",
                                  .download = module->owner == OWNER_USER};
    if (module->binary.elf)
        wanted.link = dwelf_elf_gnu_debuglink(module->binary.elf, &wanted.checksum);
    if (debug_file_find(module->search, &wanted, &module->debug_file) &&
        binary_symbols(&module->debug_file).count)
        module->symbols = binary_symbols(&module->debug_file);
}

static void load_lines(struct module *module)
{
    if (module->sought_lines || !deserves_lines(module))
        return;
    module->sought_lines = true;
    load_symbols(module);
    const struct binary *file =
        binary_has_dwarf(&module->binary) ? &module->binary : &module->debug_file;
    struct debug_wanted wanted = {.path = module->path, .download = module->owner == OWNER_USER};
    module->debug_info = debug_info_open(file, module->search, wanted);
}

const char *module_function_at(struct module *module, uint64_t address)
{
    const char *symbol = symbols_function_at(&module->exports, address);
    if (!symbol) {
        load_symbols(module);
        symbol = symbols_function_at(&module->symbols, address);
    }
    struct name name = {0};
    if (symbol)
        name_append_symbol(&name, symbol);
    return store_text(module->store, name.text);
}

const struct stack *module_frames_at(struct module *module, uint64_t address, bool likely_libc)
{
    struct frame frames[MOST_INLINED] = {0};
    load_lines(module);
    const struct debug_info *info = module->debug_info;
    size_t depth = info ? lines_describe(info->lines, module->store, address, frames) : 1;
    /* Split DWARF gives the line of inlined code, but not of the function that it was inlined into.
     */
    if (!frames->function && is_library_code(frames, OWNER_USER))
        *frames = (struct frame){0};
    const char *symbol = module_function_at(module, address);
    if (symbol)
        frames[depth - 1].function = symbol;
    FOR_EACH(frame, frames, depth) {
        frame->module = module->path;
        frame->build_id = module->build_id;
        frame->offset = address;
        frame->library = (likely_libc && !frame->file) || is_library_code(frame, module->owner);
        frame->packaged = frame->library && !is_system_code(frame, module->owner);
    }
    return store_stack(module->store, (struct stack){frames, depth});
}

uint64_t module_find_symbol(struct module *module, const char *name, const char *source_file)
{
    uint64_t address = source_file ? 0 : symbols_find(&module->exports, name, NULL);
    if (address)
        return address;
    load_symbols(module);
    return symbols_find(&module->symbols, name, source_file);
}
