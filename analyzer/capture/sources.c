#include "capture/sources.h"

#include "base/macros.h"

const struct pool_source *const pool_sources[] = {&dotnet_source, &jvm_source, &python_source,
                                                  &go_source, &script_source};
const size_t pool_source_count = COUNT_OF(pool_sources);
