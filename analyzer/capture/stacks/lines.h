/* Files, lines and inlined calls, from DWARF. */
#pragma once

#include "capture/stacks/store.h"

#include <elfutils/libdw.h>

enum { MOST_INLINED = 64 };

struct lines;

/* `dwarf` must outlive the result. */
struct lines *lines_open(Dwarf *dwarf);
void lines_close(struct lines *lines);

/* Sets `function`, `file`, `line` and `inlined` in the frames at `address`, innermost first, as far
 * as they are known. Returns how many there are: at least one. */
size_t lines_describe(struct lines *lines, struct store *store, uint64_t address,
                      struct frame frames[MOST_INLINED]);
