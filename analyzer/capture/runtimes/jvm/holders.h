/* Which threads have borrowed a pool's connections. */
#pragma once

#include "capture/runtimes/jvm/threads.h"

struct lent_item {
    uint64_t address; /* of the connection */
    uint64_t entry;   /* the pool's own record of it, which may be the same object */
};

void holders_find(struct jvm *jvm, struct runtime_view *view, struct resource *resource,
                  const struct lent_item *items, size_t count);

/* For an entry of jvm->resources. */
void holders_release(void *entry);
