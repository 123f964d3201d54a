/* What the record costs its host, and which calls reach it. */
#include "support/harness.h"

#include <stdlib.h>

static long mapped_kb(int threads)
{
    struct process *host =
        RUN(.via = VIA_PRELOAD, .argv = ARGS(fixture("record_host"), "size", textf("%d", threads)));
    assert_healthy(host);
    assert_contains(process_stdout(host), ", 0 refused");
    return strtol(process_stdout(host), NULL, 10);
}

/* mlockall() and RLIMIT_AS count all that is mapped, touched or not. */
Test(record, is_small_and_grows_with_the_threads)
{
    long few = mapped_kb(1), many = mapped_kb(1000);
    cr_assert_lt(few, 2048);
    cr_assert(many > few && many < few + 512, "%ld KB, then %ld KB", few, many);
}

Test(record, counts_fortified_and_batched_calls)
{
    const char *host = fixture("record_host");
    const char *imports = process_stdout(RUN(.argv = ARGS(program("nm"), "--dynamic", host)));
    assert_contains(imports, "__recvfrom_chk");
    assert_contains(process_stdout(RUN(.via = VIA_PRELOAD, .argv = ARGS(host, "calls"))),
                    "writes 2, served 1, reads 2\n");
}
