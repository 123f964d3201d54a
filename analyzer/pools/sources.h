/* The runtimes that are read from outside. */
#pragma once

#include "pools/source.h"

extern const struct pool_source dotnet_source, jvm_source, python_source;
