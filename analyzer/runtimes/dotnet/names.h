/* Undoes the names that the C# compiler makes up. */
#pragma once

#include "base/arena.h"

/* "Shop+<Price>d__4" and "MoveNext" give "Shop.Price"; "Shop+<>c" and "<Price>b__0_1" give
 * "Shop.Price.lambda"; "Shop" and "<Price>g__Round|0_0" give "Shop.Price.Round". */
const char *source_name(struct arena *arena, const char *type, const char *method);
