#include "pools/source.h"

__attribute__((weak)) const struct pool_source rust_source;
