#pragma once

#include "base/arena.h"
#include "base/scoped.h"

/* Declares `name`, an arena for strings that are needed until the end of the scope. */
#define SCRATCH(name)                                 \
    SCOPED(arena_deinit) struct arena name##_storage; \
    struct arena *const name = &name##_storage;       \
    arena_init(name)
