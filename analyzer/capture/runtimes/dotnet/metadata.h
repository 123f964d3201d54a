/* The little that is needed of ECMA-335 metadata, which assemblies and portable PDBs share. */
#pragma once

#include "capture/runtimes/managed/cursor.h"

enum metadata_table {
    TABLE_MODULE = 0x00,
    TABLE_TYPE_REF = 0x01,
    TABLE_TYPE_DEF = 0x02,
    TABLE_FIELD = 0x04,
    TABLE_METHOD_DEF = 0x06,
    TABLE_MEMBER_REF = 0x0a,
    TABLE_TYPE_SPEC = 0x1b,
    TABLE_NESTED_CLASS = 0x29,
    TABLE_METHOD_SPEC = 0x2b,
    TABLE_DOCUMENT = 0x30,
    TABLE_METHOD_DEBUG = 0x31,
    TABLES = 64
};

/* The columns that are read, by their position in their table. */
enum metadata_column {
    TYPE_NAME = 1, /* in TypeRef and TypeDef alike */
    TYPE_NAMESPACE = 2,
    TYPE_DEF_FIRST_FIELD = 4,
    TYPE_DEF_FIRST_METHOD = 5,
    FIELD_NAME = 1, /* in Field and MemberRef alike */
    FIELD_SIGNATURE = 2,
    METHOD_DEF_ADDRESS = 0,
    METHOD_DEF_NAME = 3,
    MEMBER_REF_PARENT = 0,
    MEMBER_REF_NAME = 1,
    TYPE_SPEC_SIGNATURE = 0,
    NESTED_CLASS_INNER = 0,
    NESTED_CLASS_OUTER = 1,
    METHOD_SPEC_METHOD = 0,
    DOCUMENT_NAME = 0,
    METHOD_DEBUG_DOCUMENT = 0,
    METHOD_DEBUG_POINTS = 1,
    COLUMNS = 9
};

/* A token names a row of a table. Rows count from 1. */
enum { TOKEN_ROW_BITS = 24, TOKEN_ROW_MASK = (1 << TOKEN_ROW_BITS) - 1 };

static inline uint32_t token_of(enum metadata_table table, uint32_t row)
{
    return (uint32_t)table << TOKEN_ROW_BITS | (row & TOKEN_ROW_MASK);
}

static inline enum metadata_table token_table(uint32_t token)
{
    return token >> TOKEN_ROW_BITS;
}

/* Points into the bytes that it was opened on. */
struct metadata {
    struct cursor strings, blobs, pdb;
    struct cursor tables[TABLES];
    uint32_t rows[TABLES];
    uint8_t column_at[TABLES][COLUMNS + 1]; /* offsets in a row; the last is its size */
};

bool metadata_open(struct metadata *metadata, struct cursor bytes);

/* A column that refers to another row gives its token. A row that does not exist gives 0, "" or an
 * empty cursor. */
uint32_t metadata_cell(const struct metadata *metadata, uint32_t token,
                       enum metadata_column column);
const char *metadata_text(const struct metadata *metadata, uint32_t token,
                          enum metadata_column column);
struct cursor metadata_blob(const struct metadata *metadata, uint64_t index);

/* In a table that is sorted by `column`, the last row in which that is at most `value`; or 0. */
uint32_t metadata_search(const struct metadata *metadata, enum metadata_table table,
                         enum metadata_column column, uint32_t value);

/* The compressed integers of blobs. */
uint32_t metadata_unsigned(struct cursor *blob);
int32_t metadata_signed(struct cursor *blob);
