/* The one table of options, from which come the flags, --help and POOLWATCH_OPTIONS. */
#pragma once

#include "base/error.h"
#include "judge/finding.h"

enum command_id {
    COMMAND_RUN = 1 << 0,
    COMMAND_CHECK = 1 << 1,
    COMMAND_ATTACH = 1 << 2,
    COMMAND_REPORT = 1 << 3,
    COMMAND_TOP = 1 << 4,
    COMMAND_WATCH = 1 << 5, /* the side process of bare LD_PRELOAD */
    COMMAND_SCAN = 1 << 6,
    COMMANDS_ATTACHING = COMMAND_ATTACH | COMMAND_SCAN, /* which take the same options */
};

enum colour { COLOUR_AUTO, COLOUR_ALWAYS, COLOUR_NEVER };

/* Paths are absolute, or "-" for stdout. Text that was not given is NULL. */
struct options {
    struct arena arena;
    enum command_id command;
    char **operands; /* NULL-terminated */

    int64_t stall_ms, confirm_ms;
    int64_t timeout_ms, max_stall_ms; /* 0 for none */
    enum finding_kind fail_on;
    int squeeze; /* 0 for none */
    enum colour colour;
    bool abort, all, follow, github, print_suppressions, ptrace;
    const char *json, *log, *html, *junit, *metrics, *suppressions, *on_finding, *machine;
    const char **debug_dirs, **own; /* NULL-terminated, or NULL */

    /* A bit for each row of the table that the command line has set, and that anything has. */
    uint32_t flagged, given;
};

struct option_type;

struct option_spec {
    const char *name;
    const struct option_type *type;
    size_t offset;        /* of its field in `struct options` */
    unsigned commands;    /* those that take it */
    const char *fallback; /* the default, as a user would type it; or NULL */
    const char *help;
};

extern const struct option_spec option_table[];
extern const size_t option_count;

void options_init(struct options *options, enum command_id command);
void options_deinit(struct options *options);

/* Ignores letter case, and takes '_' for '-'. NULL if there is none. */
const struct option_spec *option_find(const char *name);
/* The option of one of `commands` that `name` may be a misspelling of, or NULL. */
const struct option_spec *option_nearest(const char *name, unsigned commands);

/* `value` is NULL if none was given. A failure changes nothing; its message follows the name. */
bool option_set(struct options *options, const struct option_spec *spec, const char *value,
                struct error *error);

static inline uint32_t option_bit(const struct option_spec *spec)
{
    return UINT32_C(1) << (spec - option_table);
}
