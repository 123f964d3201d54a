/* Every file and command that the options name. */
#pragma once

#include "cli/hook.h"
#include "cli/metrics_file.h"
#include "cli/options.h"
#include "cli/output_file.h"
#include "tell/suppressions.h"

struct outputs {
    struct suppressions *suppressions;
    struct output_file log, json, html, junit;
    struct metrics_file metrics;
    struct hook hook;
    bool lost_stdout;
    unsigned told; /* a bit for each whose trouble has been taken */
};

/* Complains of each that cannot be opened, and then returns false. The others are usable. */
bool outputs_open(struct outputs *outputs, const struct options *options);
void outputs_tend(struct outputs *outputs, int64_t now_ms);
/* Closes all but the log, which has yet to take the closing text. */
void outputs_finish(struct outputs *outputs);
void outputs_close(struct outputs *outputs);

/* The first failure of each output, once; NULL when there is no more. */
const char *outputs_take_trouble(struct outputs *outputs);
/* True if a report that was asked for is not, or not wholly, in its file. */
bool outputs_lost_report(const struct outputs *outputs);
