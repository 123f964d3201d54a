/* The names of types and methods as the source has them, not as the C# compiler makes them up. */
#pragma once

#include "capture/runtimes/dotnet/metadata.h"

/* "Shop+<Price>d__4" and "MoveNext" give "Shop.Price"; "Shop+<>c" and "<Price>b__0_1" give
 * "Shop.Price.lambda"; "Shop" and "<Price>g__Round|0_0" give "Shop.Price.Round". */
const char *source_name(struct arena *arena, const char *type, const char *method);

/* With its namespace and the types that it is nested in, as source_name() takes it. */
const char *type_name(struct arena *arena, const struct metadata *metadata, uint32_t token);
/* The source_name() of a MethodDef or a MemberRef. */
const char *method_name(struct arena *arena, const struct metadata *metadata, uint32_t token);
/* The source_name() of the class that a field is declared with; "" for a value type. */
const char *field_class_name(struct arena *arena, const struct metadata *metadata, uint32_t token);
