/* Waits that the program has said are for particular tasks: the edges of a proof. */
#pragma once

#include "pools/recorded/journal.h"
#include "pools/source.h"

enum wait_kind await_kind(const struct await *await);

/* Gives each such thread its `need`. */
void awaits_follow(const struct journal *journal, struct scene *scene);
