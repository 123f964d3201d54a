/* Hears a watcher, and passes what it finds through the suppressions to every output. */
#pragma once

#include "cli/finding_log.h"
#include "cli/outputs.h"
#include "cli/squeeze.h"
#include "tell/json.h"
#include "watch/watcher.h"

struct reporter {
    const struct options *options;
    struct outputs outputs;
    struct finding_log found;
    struct watcher *watcher; /* owned; NULL until reporter_watch() */
    struct summary summary;
    struct squeeze squeeze;
    struct arena arena;
    int64_t began_ms;
    int64_t clock_ms, tended_ms; /* see reporter_tend() */

    bool is_blind;
    bool outcome_is_saved; /* `summary.outcome` is that of an earlier run, and stands */
    bool holds_text;       /* until the conclusion, which then fits all findings on one screen */
    bool keeps_overviews;  /* the latest of each process, for the conclusion */
    struct kept_overview *overviews;
};

struct kept_overview {
    struct arena arena;
    const struct overview *overview;
    pid_t pid;
    UT_hash_handle hh;
};

/* Complains of each output that cannot be opened, and then returns false. The others work. */
bool reporter_init(struct reporter *reporter, const struct options *options);
void reporter_deinit(struct reporter *reporter);

struct watch_settings watch_settings_of(const struct options *options);
struct watch_listener reporter_listener(struct reporter *reporter);
/* Creates the watcher. Complains if it cannot. */
void reporter_watch(struct reporter *reporter);

/* Does what is due. Call it several times a second: a longer gap counts as time for which
 * everything was suspended, and `clock_ms` leaves it out. */
void reporter_tend(struct reporter *reporter);
/* Milliseconds until a deadlock is proven or confirmed; INT64_MAX if there is none. */
int64_t reporter_until_certain(const struct reporter *reporter);

/* `why` names the process, and goes in the summary. */
void reporter_name_unwatched(struct reporter *reporter, const char *why);
/* The same, where so little was seen that having no finding means nothing. */
void reporter_note_blindness(struct reporter *reporter, const char *why);
void reporter_write_json(struct reporter *reporter, pid_t pid, json_t *object);
/* Ends the episodes that are still on, and counts the repeats that went unshown. */
void reporter_settle(struct reporter *reporter);
/* Closes all but the log, and tells of their last failures. */
void reporter_finish_outputs(struct reporter *reporter);
