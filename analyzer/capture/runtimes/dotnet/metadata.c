#include "capture/runtimes/dotnet/metadata.h"

#include "base/macros.h"

enum { NARROW = 2, WIDE = 4, NARROW_BITS = 16, ALIGNMENT = 4 };

/* Tables lie end to end and the width of an index depends on what it indexes, so finding one table
 * takes the columns of all before it (ECMA-335, II.22). Each character is a column: a digit is a
 * number of that many bytes; $, # and & index the strings, the GUIDs and the blobs; and a letter is
 * one of REFERENCES. */
static const char *const SCHEMA[TABLES] = {
    [0x00] = "2$###", [0x01] = "R$$",    [0x02] = "4$$Tfm",    [0x03] = "f",         [0x04] = "2$&",
    [0x05] = "m",     [0x06] = "422$&p", [0x07] = "p",         [0x08] = "22$",       [0x09] = "tT",
    [0x0a] = "P$&",   [0x0b] = "2C&",    [0x0c] = "AY&",       [0x0d] = "H&",        [0x0e] = "2D&",
    [0x0f] = "24t",   [0x10] = "4f",     [0x11] = "&",         [0x12] = "te",        [0x13] = "e",
    [0x14] = "2$T",   [0x15] = "tq",     [0x16] = "q",         [0x17] = "2$&",       [0x18] = "2mS",
    [0x19] = "tMM",   [0x1a] = "$",      [0x1b] = "&",         [0x1c] = "2F$r",      [0x1d] = "4f",
    [0x1e] = "44",    [0x1f] = "4",      [0x20] = "422224&$$", [0x23] = "22224&$$&", [0x26] = "4$&",
    [0x27] = "44$$I", [0x28] = "44$I",   [0x29] = "tt",        [0x2a] = "22O$",      [0x2b] = "M&",
    [0x30] = "&#&#",  [0x31] = "d&",
};

/* The tables that a column may refer to. Its lowest bits choose among them (II.24.2.6). */
static const struct reference {
    uint8_t tag_bits, count;
    const char *tables;
} REFERENCES[UINT8_MAX + 1] = {
#define ONE_OF(bits, tables)             \
    {                                    \
        bits, sizeof(tables) - 1, tables \
    }
    ['t'] = ONE_OF(0, "\x02"),
    ['f'] = ONE_OF(0, "\x04"),
    ['m'] = ONE_OF(0, "\x06"),
    ['p'] = ONE_OF(0, "\x08"),
    ['e'] = ONE_OF(0, "\x14"),
    ['q'] = ONE_OF(0, "\x17"),
    ['r'] = ONE_OF(0, "\x1a"),
    ['d'] = ONE_OF(0, "\x30"),
    ['T'] = ONE_OF(2, "\x02\x01\x1b"),                               /* TypeDefOrRef */
    ['C'] = ONE_OF(2, "\x04\x08\x17"),                               /* HasConstant */
    ['H'] = ONE_OF(1, "\x04\x08"),                                   /* HasFieldMarshal */
    ['D'] = ONE_OF(2, "\x02\x06\x20"),                               /* HasDeclSecurity */
    ['P'] = ONE_OF(3, "\x02\x01\x1a\x06\x1b"),                       /* MemberRefParent */
    ['S'] = ONE_OF(1, "\x14\x17"),                                   /* HasSemantics */
    ['M'] = ONE_OF(1, "\x06\x0a"),                                   /* MethodDefOrRef */
    ['F'] = ONE_OF(1, "\x04\x06"),                                   /* MemberForwarded */
    ['I'] = ONE_OF(2, "\x26\x23\x27"),                               /* Implementation */
    ['Y'] = ONE_OF(3, "\x00\x00\x06\x0a"),                           /* CustomAttributeType */
    ['R'] = ONE_OF(2, "\x00\x1a\x23\x01"),                           /* ResolutionScope */
    ['O'] = ONE_OF(1, "\x02\x06"),                                   /* TypeOrMethodDef */
    ['A'] = ONE_OF(5, "\x06\x04\x01\x02\x08\x09\x0a\x00\x0e\x17\x14" /* HasCustomAttribute */
                      "\x11\x1a\x1b\x20\x23\x26\x27\x28\x2a\x2c\x2b"),
#undef ONE_OF
};

static size_t column_size(const struct metadata *metadata, uint8_t column, uint64_t wide_heaps)
{
    static const char HEAPS[] = "$#&";
    const char *heap = strchr(HEAPS, column);
    if (heap)
        return wide_heaps >> (heap - HEAPS) & 1 ? WIDE : NARROW;
    const struct reference *reference = &REFERENCES[column];
    if (!reference->count)
        return column - '0';
    FOR_EACH(table, reference->tables, reference->count)
        if (metadata->rows[(uint8_t)*table] >> (NARROW_BITS - reference->tag_bits))
            return WIDE;
    return NARROW;
}

static bool read_tables(struct metadata *metadata, struct cursor stream)
{
    enum { VERSION_BYTES = 6 };
    cursor_take(&stream, VERSION_BYTES);
    uint64_t wide_heaps = cursor_number(&stream, sizeof(uint16_t));
    uint64_t present = cursor_number(&stream, sizeof present);
    cursor_take(&stream, sizeof present); /* which are sorted */
    for (int table = 0; table < TABLES; table++)
        if (present >> table & 1)
            metadata->rows[table] = cursor_number(&stream, sizeof(uint32_t)) & TOKEN_ROW_MASK;
    for (int table = 0; table < TABLES && !stream.failed; table++) {
        const char *column = SCHEMA[table] ?: "";
        uint8_t *at = metadata->column_at[table];
        for (int i = 0; i < COLUMNS; i++)
            at[i + 1] = at[i] + (*column ? column_size(metadata, *column++, wide_heaps) : 0);
        metadata->tables[table] =
            cursor_take(&stream, (uint64_t)metadata->rows[table] * at[COLUMNS]);
    }
    return !stream.failed;
}

bool metadata_open(struct metadata *metadata, struct cursor bytes)
{
    enum { SIGNATURE = 0x424a5342 };
    *metadata = (struct metadata){0};
    struct cursor header = bytes, tables = {0};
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
            tables = stream;
        else if (strcmp(name, "#Strings") == 0)
            metadata->strings = stream;
        else if (strcmp(name, "#Blob") == 0)
            metadata->blobs = stream;
        else if (strcmp(name, "#Pdb") == 0)
            metadata->pdb = stream;
    }
    return read_tables(metadata, tables);
}

uint32_t metadata_cell(const struct metadata *metadata, uint32_t token, enum metadata_column column)
{
    enum metadata_table table = token_table(token);
    uint64_t row = token & TOKEN_ROW_MASK;
    if (table >= TABLES || row < 1 || row > metadata->rows[table])
        return 0;
    const uint8_t *at = metadata->column_at[table];
    size_t size = at[column + 1] - at[column];
    if (!size)
        return 0;
    uint32_t value =
        cursor_number_at(metadata->tables[table], (row - 1) * at[COLUMNS] + at[column], size);
    const struct reference *reference = &REFERENCES[(uint8_t)SCHEMA[table][column]];
    if (!reference->count)
        return value;
    uint32_t tag = value & ((1U << reference->tag_bits) - 1);
    return tag < reference->count
               ? token_of((uint8_t)reference->tables[tag], value >> reference->tag_bits)
               : 0;
}

const char *metadata_text(const struct metadata *metadata, uint32_t token,
                          enum metadata_column column)
{
    struct cursor text = cursor_from(metadata->strings, metadata_cell(metadata, token, column));
    return cursor_text(&text);
}

uint32_t metadata_search(const struct metadata *metadata, enum metadata_table table,
                         enum metadata_column column, uint32_t value)
{
    uint32_t low = 0, high = metadata->rows[table];
    while (low < high) {
        uint32_t middle = high - (high - low) / 2;
        if (metadata_cell(metadata, token_of(table, middle), column) <= value)
            low = middle;
        else
            high = middle - 1;
    }
    return low ? token_of(table, low) : 0;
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
