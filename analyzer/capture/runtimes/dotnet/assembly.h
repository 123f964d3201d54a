/* An assembly that the runtime has loaded: its metadata and IL from memory, and its PDB from disk.
 */
#pragma once

#include "capture/runtimes/dotnet/pdb.h"
#include "capture/target/target.h"

/* All zeroes is an assembly of which nothing is known. */
struct assembly {
    struct target *target;
    uint64_t module; /* the address of the runtime's own record of it */
    uint64_t base;   /* of its image; 0 if the runtime does not tell */
    bool is_flat;    /* mapped as the file is, and not section by section */
    struct metadata metadata;

    /* Known once a frame has needed them. */
    char *path;
    bool is_library, has_pdb;
    struct metadata pdb;

    void *metadata_bytes, *pdb_bytes;
};

/* Reads the metadata of the image at `base`, if there is one. */
void assembly_read_image(struct assembly *assembly, struct target *target, uint64_t base);
/* Sets the path, and reads the PDB beside it if that has this id. */
void assembly_read_files(struct assembly *assembly, const char *path, struct cursor pdb_id);
/* The same where the runtime has not been asked, by the file that the image is mapped from. */
void assembly_find_files(struct assembly *assembly);
void assembly_deinit(void *assembly);

/* The instructions of a method, in `arena`. Empty if it has none, as an abstract one. */
struct cursor assembly_il(const struct assembly *assembly, struct arena *arena, uint32_t method);
