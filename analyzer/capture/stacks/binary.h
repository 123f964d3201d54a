/* One ELF file. Addresses here are the file's own, as addr2line takes them. */
#pragma once

#include "capture/target/raw.h"

#include <gelf.h>
#include <sys/stat.h>

enum { BUILD_ID_TEXT_BYTES = 129 };

struct symbol_table {
    const Elf64_Sym *symbols;
    size_t count;
    const char *names;
    size_t names_size;
};

struct binary {
    Elf *elf; /* NULL if there is no file */
    const uint8_t *bytes;
    size_t size;
    void *copy;     /* of the bytes, if they came from the target's memory */
    bool has_holes; /* where that memory could not be read */
    const Elf64_Phdr *segments;
    size_t segment_count;
    char build_id[BUILD_ID_TEXT_BYTES]; /* "" if it has none */
    struct stat status;                 /* zero if it came from memory */
};

/* Closes `fd`, which may be -1. On failure the binary is empty, and safe to use as such. */
bool binary_open(struct binary *binary, int fd);
/* Rebuilds at most `limit` bytes of a file from its mappings, beginning with `start`. */
bool binary_from_memory(struct binary *binary, struct target *target, const struct mapping *start,
                        size_t limit);
/* Another handle to an opened file, which either may outlive. */
struct binary binary_share(const struct binary *binary);
void binary_close(struct binary *binary);
/* Not by build id: one process could then supply the names for another. */
bool binary_is_same_file(const struct binary *one, const struct binary *other);

void format_build_id(char text[BUILD_ID_TEXT_BYTES], const void *id, ssize_t size);

/* NULL if there is none. */
const Elf64_Phdr *binary_segment(const struct binary *binary, uint32_t type);
const Elf64_Phdr *binary_segment_at(const struct binary *binary, uint64_t address);
Elf_Scn *binary_section(const struct binary *binary, const char *name);
bool binary_has_dwarf(const struct binary *binary);

/* From `address` to the end of what the file holds of its segment; empty if nothing. */
struct code binary_bytes_at(const struct binary *binary, uint64_t address);

/* symbols.c */

/* Found without section headers, which a file in memory lacks. The loader has added `bias` to some
 * addresses there. */
struct symbol_table binary_exports(const struct binary *binary, uint64_t bias);
struct symbol_table binary_symbols(const struct binary *binary);
/* The symbol whose address the loader puts in a slot of the global offset table, or NULL. */
const char *binary_import_at(const struct binary *binary, uint64_t bias, uint64_t slot);

/* The best-known name of the function that holds `address`, or NULL. */
const char *symbols_function_at(const struct symbol_table *table, uint64_t address);
/* The address of a defined symbol, or 0. `source_file` may be NULL. */
uint64_t symbols_find(const struct symbol_table *table, const char *name, const char *source_file);
