/* All that an end-to-end test needs:
 *
 *     Test(samples, sleepers_starve)
 *     {
 *         struct process *host = START(.via = VIA_RUN, .argv = ARGS(sample("sleepers")),
 *                                      .options = ARGS("stall=200ms"));
 *         json_t *finding = await_finding(host, "starvation");
 *         assert_json_int(finding, "pool.workers", 4);
 *         assert_frame_at(finding, "samples/sleepers.c", "holds the worker");
 *     }
 */
#pragma once

#include "support/files.h"
#include "support/findings.h"
#include "support/process.h"
#include "support/random.h"

#include <criterion/criterion.h>
