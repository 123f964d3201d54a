/* HotSpot's attach protocol. The JVM opens its socket when it gets SIGQUIT and finds a trigger
 * file. If anything about that is amiss, it prints a dump on its own stdout instead, or dies. */
#pragma once

#include "runtimes/jvm/hotspot.h"
#include "runtimes/managed/exchange.h"

struct attachment {
    pid_t pid;
    char socket[64], trigger[64]; /* names in the target's /tmp */
    int tmp;                      /* that directory, while a trigger of ours is in it; else -1 */
    bool signalled;
};

void attachment_init(struct attachment *attachment, const struct target *target);
void attachment_deinit(struct attachment *attachment);

/* Returns the text of the dump, within the exchange's reply. */
char *attachment_dump_threads(struct attachment *attachment, const struct hotspot *vm,
                              const struct snapshot *snapshot, struct exchange *exchange,
                              struct error *error);
