/* Files and lines from a portable PDB. */
#pragma once

#include "capture/runtimes/dotnet/metadata.h"
#include "facts/stack.h"

enum { GUID_BYTES = 16 };

/* False unless the bytes are the PDB with this id. */
bool pdb_open(struct metadata *pdb, struct cursor bytes, struct cursor id);

/* Sets the frame's file and line, if the PDB has them for this place in the method's IL. */
void pdb_locate(const struct metadata *pdb, struct arena *arena, uint32_t method_token,
                uint32_t il_offset, struct frame *frame);
