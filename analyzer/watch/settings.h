#pragma once

#include "tell/listener.h"

struct watch_settings {
    int64_t stall_ms;
    const char *const *debug_dirs;
    bool ptrace;
    bool asked;            /* somebody wants to know why it hangs, as with attach, scan and top */
    bool stays;            /* beside a service, for long: then cost matters more than promptness */
    bool keeps_to_tree;    /* it follows waits only into its own descendants */
    const char *recording; /* a file for every round's facts; or NULL */
};
