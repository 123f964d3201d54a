#include "runtimes/dotnet/frames.h"

#include "base/macros.h"
#include "base/scoped.h"
#include "runtimes/dotnet/names.h"
#include "runtimes/dotnet/pdb.h"
#include "runtimes/managed/heap.h"

#include <libiberty/libiberty.h>
#include <sys/stat.h>

enum { MAX_PDB_BYTES = 256 << 20, MAX_FRAMES = 1024 };

struct assembly {
    uint64_t id;
    const char *path;
    bool is_framework, has_pdb;
    void *pdb_bytes;
    struct metadata pdb;
    UT_hash_handle hh;
};

struct place {
    uint64_t address;
    struct frame frame; /* with no function if it is not worth showing */
    UT_hash_handle hh;
};

void frame_maker_deinit(struct frame_maker *maker)
{
    for (struct assembly *assembly = maker->assemblies; assembly; assembly = assembly->hh.next)
        free(assembly->pdb_bytes);
    HASH_CLEAR(hh, maker->assemblies);
    HASH_CLEAR(hh, maker->places);
}

static void load_pdb(struct target *target, struct assembly *assembly, struct cursor id)
{
    const char *dot = strrchr(assembly->path, '.');
    if (!dot)
        return;
    SCOPED_FREE char *path = xasprintf("%.*s.pdb", (int)(dot - assembly->path), assembly->path);
    SCOPED_FD int fd = target_open_file(target, path);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0 || status.st_size > MAX_PDB_BYTES)
        return;
    assembly->pdb_bytes = xmalloc(status.st_size);
    assembly->has_pdb =
        read(fd, assembly->pdb_bytes, status.st_size) == status.st_size &&
        pdb_open(&assembly->pdb, cursor_of(assembly->pdb_bytes, status.st_size), id);
}

static const struct assembly *assembly_of(struct frame_maker *maker,
                                          const struct trace_method *method)
{
    struct assembly *assembly;
    HASH_FIND(hh, maker->assemblies, &method->module, sizeof method->module, assembly);
    if (assembly)
        return assembly;
    assembly = ARENA_NEW(maker->arena, struct assembly);
    assembly->id = method->module;
    HASH_ADD(hh, maker->assemblies, id, sizeof assembly->id, assembly);
    const struct trace_module *module = trace_module_of(maker->trace, method);
    if (!module)
        return assembly;

    struct cursor details = module->details;
    assembly->path = cursor_utf16(&details, maker->arena);
    cursor_utf16(&details, maker->arena);    /* the path of its native image */
    cursor_take(&details, sizeof(uint16_t)); /* the runtime's instance */
    assembly->is_framework = matches(lbasename(assembly->path), "@(System|Microsoft|FSharp).*");
    if (!assembly->is_framework)
        load_pdb(maker->target, assembly, cursor_take(&details, GUID_BYTES));
    return assembly;
}

static struct frame describe(struct frame_maker *maker, uint64_t address)
{
    const struct trace_method *method = trace_method_at(maker->trace, address);
    if (!method)
        return (struct frame){0};
    struct cursor names = method->names;
    const char *type = cursor_utf16(&names, maker->arena);
    const char *name = cursor_utf16(&names, maker->arena);
    if (matches(name, "IL_STUB_*"))
        return (struct frame){0};

    const struct assembly *assembly = assembly_of(maker, method);
    struct frame frame = {.function = source_name(maker->arena, type, name),
                          .module = assembly->path,
                          .library = assembly->is_framework || !assembly->path};
    uint32_t il_offset;
    if (assembly->has_pdb && trace_il_offset(method, address, &il_offset))
        pdb_locate(&assembly->pdb, maker->arena, method->token, il_offset, &frame);
    return frame;
}

static const struct frame *frame_at(struct frame_maker *maker, uint64_t address)
{
    struct place *place;
    HASH_FIND(hh, maker->places, &address, sizeof address, place);
    if (!place) {
        place = ARENA_NEW(maker->arena, struct place);
        *place = (struct place){.address = address, .frame = describe(maker, address)};
        HASH_ADD(hh, maker->places, address, sizeof address, place);
    }
    return &place->frame;
}

const struct stack *frames_of_sample(struct frame_maker *maker, const struct trace_sample *sample)
{
    struct cursor addresses = sample->addresses;
    size_t count = MIN(addresses.left / sizeof(uint64_t), MAX_FRAMES), depth = 0;
    struct frame *frames = ARENA_ARRAY(maker->arena, struct frame, count);
    bool has_sources = false;
    for (size_t i = 0; i < count; i++) {
        /* The byte before a return address is in the call. */
        const struct frame *frame =
            frame_at(maker, cursor_number(&addresses, sizeof(uint64_t)) - 1);
        if (frame->function)
            frames[depth++] = *frame;
        has_sources |= frame->file != NULL;
    }
    /* A program is published with its own PDBs, and without those of its packages. */
    FOR_EACH(frame, frames, depth)
        frame->library |= has_sources && !frame->file;

    struct stack *stack = ARENA_NEW(maker->arena, struct stack);
    *stack = (struct stack){frames, depth};
    return stack;
}
