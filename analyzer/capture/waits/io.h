/* Waits on descriptors: what they are, and whether they lead back to the process itself. */
#pragma once

#include "capture/threads/look_context.h"

/* Sets `detail`, `peer_is_self`, and the `fd` of a poll that is about one socket. Unless `all` are
 * wanted, only for workers that stand still while work waits for them. */
void describe_io_waits(struct look_context *look, bool all);
