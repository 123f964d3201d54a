#include "capture/runtimes/dotnet/assembly.h"

#include "base/macros.h"
#include "base/scoped.h"
#include "capture/runtimes/dotnet/manifest.h"
#include "capture/runtimes/pattern.h"
#include "capture/stacks/ownership.h"
#include "capture/target/raw.h"

#include <libiberty/libiberty.h>
#include <sys/stat.h>

enum {
    MAX_METADATA_BYTES = 64 << 20,
    MAX_PDB_BYTES = 256 << 20,
    MAX_IL_BYTES = 1 << 20,
    HEADER_BYTES = 1024, /* hold the PE headers and the table of sections */
};

struct pe_headers {
    struct cursor sections;
    uint32_t cli_header, debug_directory; /* relative addresses */
};

static struct pe_headers read_headers(const struct assembly *assembly, uint8_t buffer[HEADER_BYTES])
{
    enum {
        PE_POINTER_AT = 0x3c,
        SECTION_COUNT_AT = 6,
        OPTIONAL_SIZE_AT = 20,
        OPTIONAL_AT = 24,
        SECTION_BYTES = 40,
        /* The CLI header's is the last directory but one, in the PE32 and PE32+ forms alike. */
        CLI_DIRECTORY_FROM_END = 16,
        DEBUG_DIRECTORY_FROM_END = 80,
    };
    if (!target_read(assembly->target, assembly->base, buffer, HEADER_BYTES))
        return (struct pe_headers){0};
    struct cursor file = cursor_of(buffer, HEADER_BYTES);
    struct cursor pe = cursor_from(file, cursor_number_at(file, PE_POINTER_AT, sizeof(uint32_t)));
    uint64_t end = OPTIONAL_AT + cursor_number_at(pe, OPTIONAL_SIZE_AT, sizeof(uint16_t));
    uint64_t count = cursor_number_at(pe, SECTION_COUNT_AT, sizeof(uint16_t));
    struct cursor rest = cursor_from(pe, end);
    return (struct pe_headers){
        cursor_take(&rest, count * SECTION_BYTES),
        cursor_number_at(pe, end - CLI_DIRECTORY_FROM_END, sizeof(uint32_t)),
        cursor_number_at(pe, end - DEBUG_DIRECTORY_FROM_END, sizeof(uint32_t)),
    };
}

static uint64_t address_of(const struct assembly *assembly, struct cursor sections,
                           uint32_t relative)
{
    struct {
        char name[8];
        uint32_t size, relative, file_size, file_offset, rest[4];
    } section;
    while (assembly->is_flat && sections.left >= sizeof section) {
        memcpy(&section, cursor_take(&sections, sizeof section).at, sizeof section);
        if (relative - section.relative < section.size)
            return assembly->base + section.file_offset + (relative - section.relative);
    }
    return assembly->base + relative;
}

static bool read_metadata(struct assembly *assembly, struct pe_headers headers)
{
    struct {
        uint32_t size, version, metadata, metadata_size;
    } cli;
    enum { CLI_HEADER_BYTES = 72 };
    if (!target_read(assembly->target, address_of(assembly, headers.sections, headers.cli_header),
                     &cli, sizeof cli) ||
        cli.size != CLI_HEADER_BYTES || cli.metadata_size > MAX_METADATA_BYTES)
        return false;
    assembly->metadata_bytes = xrealloc(assembly->metadata_bytes, cli.metadata_size);
    return target_read(assembly->target, address_of(assembly, headers.sections, cli.metadata),
                       assembly->metadata_bytes, cli.metadata_size) &&
           metadata_open(&assembly->metadata,
                         cursor_of(assembly->metadata_bytes, cli.metadata_size));
}

/* The runtime lays out the sections of an image with precompiled code, and leaves others flat. */
void assembly_read_image(struct assembly *assembly, struct target *target, uint64_t base)
{
    uint8_t buffer[HEADER_BYTES];
    assembly->target = target;
    assembly->base = base;
    struct pe_headers headers = read_headers(assembly, buffer);
    if (!headers.cli_header || read_metadata(assembly, headers))
        return;
    assembly->is_flat = true;
    if (!read_metadata(assembly, headers))
        assembly->metadata = (struct metadata){0};
}

static void read_pdb(struct assembly *assembly, struct cursor id)
{
    const char *dot = strrchr(assembly->path, '.');
    if (!dot)
        return;
    SCOPED_FREE char *path = xasprintf("%.*s.pdb", (int)(dot - assembly->path), assembly->path);
    SCOPED_FD int fd = target_open_file(assembly->target, path);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0 || status.st_size > MAX_PDB_BYTES)
        return;
    assembly->pdb_bytes = xmalloc(status.st_size);
    assembly->has_pdb =
        read(fd, assembly->pdb_bytes, status.st_size) == status.st_size &&
        pdb_open(&assembly->pdb, cursor_of(assembly->pdb_bytes, status.st_size), id);
}

void assembly_read_files(struct assembly *assembly, const char *path, struct cursor pdb_id)
{
    assembly->path = xstrdup(path);
    assembly->is_library = is_library_origin(&(struct code_origin){
        .path = path,
        .declared = matches(lbasename(path), "@(System|Microsoft|FSharp).*")
                        ? ORIGIN_DEPENDENCY
                        : manifest_origin(assembly->target, path),
    });
    if (!assembly->is_library)
        read_pdb(assembly, pdb_id);
}

/* The first entry of the debug directory leads to a signature, and then the PDB's id. */
void assembly_find_files(struct assembly *assembly)
{
    enum { ENTRY_DATA_AT = 20, SIGNATURE_BYTES = 4 };
    const struct mapping *mapping =
        memory_map_find(target_memory_map(assembly->target, false), assembly->base);
    if (assembly->path || !mapping || !*mapping->path)
        return;
    uint8_t buffer[HEADER_BYTES], id[GUID_BYTES] = {0};
    struct pe_headers headers = read_headers(assembly, buffer);
    uint64_t entry = address_of(assembly, headers.sections, headers.debug_directory);
    uint32_t data;
    if (target_read(assembly->target, entry + ENTRY_DATA_AT, &data, sizeof data))
        target_read(assembly->target,
                    address_of(assembly, headers.sections, data) + SIGNATURE_BYTES, id, sizeof id);
    assembly_read_files(assembly, mapping->path, cursor_of(id, sizeof id));
}

void assembly_deinit(void *state)
{
    struct assembly *assembly = state;
    free(assembly->path);
    free(assembly->metadata_bytes);
    free(assembly->pdb_bytes);
}

/* The header of a body is one byte or twelve, as its lowest bits say (ECMA-335, II.25.4). */
struct cursor assembly_il(const struct assembly *assembly, struct arena *arena, uint32_t method)
{
    enum { FORM_BITS = 2, FORM_MASK = 3, TINY = 2 };
    uint32_t relative = token_table(method) == TABLE_METHOD_DEF
                            ? metadata_cell(&assembly->metadata, method, METHOD_DEF_ADDRESS)
                            : 0;
    if (!relative)
        return (struct cursor){0};
    uint8_t buffer[HEADER_BYTES];
    uint64_t address = address_of(assembly, read_headers(assembly, buffer).sections, relative);
    struct {
        uint8_t form, rest[3];
        uint32_t size, locals;
    } header;
    if (!target_read(assembly->target, address, &header, sizeof header))
        return (struct cursor){0};
    bool tiny = (header.form & FORM_MASK) == TINY;
    size_t size = MIN(tiny ? (uint32_t)header.form >> FORM_BITS : header.size, MAX_IL_BYTES);
    uint8_t *il = arena_alloc(arena, size, 1);
    bool read = target_read(assembly->target, address + (tiny ? 1 : sizeof header), il, size);
    return cursor_of(il, read ? size : 0);
}
