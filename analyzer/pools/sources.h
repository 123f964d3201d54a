/* The runtimes and pool libraries that are read from outside. */
#pragma once

#include "pools/source.h"

extern const struct pool_source dotnet_source, jvm_source, python_source, libuv_source, rust_source,
    glib_source, qt_source, tbb_source;
