#include "runtimes/dotnet/metadata.h"

#include "base/macros.h"

enum { NARROW = 2, WIDE = 4, NARROW_BITS = 16, ALIGNMENT = 4 };

static void read_table_header(struct metadata *metadata)
{
    enum { WIDE_STRINGS = 1, WIDE_GUIDS = 2, WIDE_BLOBS = 4, VERSION_BYTES = 6 };
    struct cursor *tables = &metadata->tables;
    cursor_take(tables, VERSION_BYTES);
    uint64_t heaps = cursor_number(tables, sizeof(uint16_t));
    metadata->string_size = heaps & WIDE_STRINGS ? WIDE : NARROW;
    metadata->guid_size = heaps & WIDE_GUIDS ? WIDE : NARROW;
    metadata->blob_size = heaps & WIDE_BLOBS ? WIDE : NARROW;
    uint64_t present = cursor_number(tables, sizeof present);
    cursor_take(tables, sizeof present); /* which are sorted */
    for (int table = 0; table < TABLES; table++)
        if (present >> table & 1)
            metadata->rows[table] = cursor_number(tables, sizeof(uint32_t));
}

bool metadata_open(struct metadata *metadata, struct cursor bytes)
{
    enum { SIGNATURE = 0x424a5342 };
    *metadata = (struct metadata){0};
    struct cursor header = bytes;
    if (cursor_number(&header, sizeof(uint32_t)) != SIGNATURE)
        return false;
    cursor_take(&header, sizeof(uint64_t));                         /* version */
    cursor_take(&header, cursor_number(&header, sizeof(uint32_t))); /* version as text */
    cursor_take(&header, sizeof(uint16_t));                         /* flags */
    for (uint64_t left = cursor_number(&header, sizeof(uint16_t)); left && !header.failed; left--) {
        struct cursor rest = cursor_from(bytes, cursor_number(&header, sizeof(uint32_t)));
        struct cursor stream = cursor_take(&rest, cursor_number(&header, sizeof(uint32_t)));
        const char *name = cursor_text(&header);
        cursor_take(&header, ALIGNMENT - 1 - strlen(name) % ALIGNMENT);
        if (strcmp(name, "#~") == 0)
            metadata->tables = stream;
        else if (strcmp(name, "#Strings") == 0)
            metadata->strings = stream;
        else if (strcmp(name, "#Blob") == 0)
            metadata->blobs = stream;
        else if (strcmp(name, "#Pdb") == 0)
            metadata->pdb = stream;
    }
    read_table_header(metadata);
    return !metadata->tables.failed;
}

size_t metadata_index_size(const struct metadata *metadata, enum table table)
{
    return metadata->rows[table] >> NARROW_BITS ? WIDE : NARROW;
}

/* Of an index that spends two bits on saying which table it is into. */
static size_t coded_size(const struct metadata *metadata, enum table a, enum table b, enum table c)
{
    const uint32_t *rows = metadata->rows;
    return (rows[a] | rows[b] | rows[c]) >> (NARROW_BITS - 2) ? WIDE : NARROW;
}

static size_t row_size(const struct metadata *metadata, enum table table)
{
    size_t string = metadata->string_size, guid = metadata->guid_size, blob = metadata->blob_size;
    switch (table) {
    case TABLE_MODULE:
        return sizeof(uint16_t) + string + 3 * guid;
    case TABLE_TYPE_REF:
        return coded_size(metadata, TABLE_TYPE_REF, TABLE_MODULE_REF, TABLE_ASSEMBLY_REF) +
               2 * string;
    case TABLE_TYPE_DEF:
        return sizeof(uint32_t) + 2 * string +
               coded_size(metadata, TABLE_TYPE_DEF, TABLE_TYPE_REF, TABLE_TYPE_SPEC) +
               metadata_index_size(metadata, TABLE_FIELD) +
               metadata_index_size(metadata, TABLE_METHOD_DEF);
    case TABLE_FIELD:
        return sizeof(uint16_t) + string + blob;
    case TABLE_DOCUMENT:
        return 2 * blob + 2 * guid;
    case TABLE_METHOD_DEBUG:
        return metadata_index_size(metadata, TABLE_DOCUMENT) + blob;
    default:
        return 0;
    }
}

struct cursor metadata_row(const struct metadata *metadata, enum table table, uint32_t row)
{
    if (row < 1 || row > metadata->rows[table])
        return (struct cursor){.failed = true};
    struct cursor rest = metadata->tables;
    for (enum table earlier = 0; earlier < table; earlier++)
        cursor_take(&rest, metadata->rows[earlier] * row_size(metadata, earlier));
    cursor_take(&rest, (row - 1) * row_size(metadata, table));
    return cursor_take(&rest, row_size(metadata, table));
}

/* The name follows the flags. */
static const char *name_in(const struct metadata *metadata, struct cursor row, size_t flags_size)
{
    struct cursor text =
        cursor_from(metadata->strings, cursor_number_at(row, flags_size, metadata->string_size));
    return cursor_text(&text);
}

const char *metadata_type_name(const struct metadata *metadata, uint32_t row)
{
    return name_in(metadata, metadata_row(metadata, TABLE_TYPE_DEF, row), sizeof(uint32_t));
}

const char *metadata_field_name(const struct metadata *metadata, uint32_t row)
{
    return name_in(metadata, metadata_row(metadata, TABLE_FIELD, row), sizeof(uint16_t));
}

struct cursor metadata_blob(const struct metadata *metadata, uint64_t index)
{
    struct cursor rest = cursor_from(metadata->blobs, index);
    return cursor_take(&rest, metadata_unsigned(&rest));
}

/* Big-endian, in one, two or four bytes, as the top bits of the first say. */
static uint32_t read_compressed(struct cursor *blob, int *bits)
{
    enum { TWO_BYTES = 0x80, FOUR_BYTES = 0xc0, ONE_BITS = 7, TWO_BITS = 14, FOUR_BITS = 29 };
    uint32_t value = cursor_number(blob, 1);
    *bits = value < TWO_BYTES ? ONE_BITS : value < FOUR_BYTES ? TWO_BITS : FOUR_BITS;
    for (int more = *bits / NBBY; more; more--)
        value = value << NBBY | cursor_number(blob, 1);
    return value & ((1U << *bits) - 1);
}

uint32_t metadata_unsigned(struct cursor *blob)
{
    int bits;
    return read_compressed(blob, &bits);
}

/* The sign is rotated into the lowest bit. */
int32_t metadata_signed(struct cursor *blob)
{
    int bits;
    int32_t value = (int32_t)read_compressed(blob, &bits);
    return (value >> 1) - (value & 1 ? 1 << (bits - 1) : 0);
}
