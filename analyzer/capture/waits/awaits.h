/* Waits that the program has said are for particular tasks: the edges of a proof. */
#pragma once

#include "capture/threads/look_context.h"
#include "capture/threads/record_cache.h"

enum wait_kind await_kind(const struct await *await);

/* Gives each such thread its `need`. */
void awaits_follow(const struct record_cache *records, struct look_context *look);
