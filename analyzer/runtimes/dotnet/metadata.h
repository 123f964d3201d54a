/* The little that is needed of ECMA-335 metadata, which assemblies and portable PDBs share. */
#pragma once

#include "runtimes/managed/cursor.h"

enum table {
    TABLE_MODULE = 0x00,
    TABLE_TYPE_REF = 0x01,
    TABLE_TYPE_DEF = 0x02,
    TABLE_FIELD = 0x04,
    TABLE_METHOD_DEF = 0x06,
    TABLE_MODULE_REF = 0x1a,
    TABLE_TYPE_SPEC = 0x1b,
    TABLE_ASSEMBLY_REF = 0x23,
    TABLE_DOCUMENT = 0x30,
    TABLE_METHOD_DEBUG = 0x31,
    TABLES = 64
};

/* The rest of a token is the number of its table. */
enum { TOKEN_ROW_MASK = 0xffffff };

/* Points into the bytes that it was opened on. */
struct metadata {
    struct cursor tables, strings, blobs, pdb;
    uint32_t rows[TABLES];
    uint8_t string_size, guid_size, blob_size; /* of an index into each heap */
};

bool metadata_open(struct metadata *metadata, struct cursor bytes);

/* Rows count from 1. One that does not exist gives "" or a failed cursor. */
const char *metadata_type_name(const struct metadata *metadata, uint32_t row);
const char *metadata_field_name(const struct metadata *metadata, uint32_t row);
/* Of the tables up to Field, or up to MethodDebugInformation in a PDB. */
struct cursor metadata_row(const struct metadata *metadata, enum table table, uint32_t row);

size_t metadata_index_size(const struct metadata *metadata, enum table table);
struct cursor metadata_blob(const struct metadata *metadata, uint64_t index);

/* The compressed integers of blobs. */
uint32_t metadata_unsigned(struct cursor *blob);
int32_t metadata_signed(struct cursor *blob);
