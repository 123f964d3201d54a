#include "cli/options.h"

#include "base/macros.h"
#include "cli/option_types.h"
#include "cli/spelling.h"

enum {
    LAUNCHING = COMMAND_RUN | COMMAND_CHECK,
    WATCHING = LAUNCHING | COMMANDS_ATTACHING | COMMAND_WATCH,
    REPORTING = WATCHING | COMMAND_REPORT,
    CONCLUDING = COMMAND_CHECK | COMMANDS_ATTACHING | COMMAND_REPORT,
};

#define FIELD(name) offsetof(struct options, name)

const struct option_spec option_table[] = {
    {"stall", &duration_type, FIELD(stall_ms), WATCHING | COMMAND_TOP, "2s",
     "How long a blocked pool may make no progress"},
    {"fail-on", &kind_type, FIELD(fail_on), COMMAND_CHECK, "deadlock",
     "The weakest finding that fails the run: hazard, saturation, starvation or deadlock"},
    {"confirm", &duration_type, FIELD(confirm_ms), COMMAND_CHECK, "10s",
     "End the run when an inferred deadlock has lasted this long"},
    {"timeout", &duration_type, FIELD(timeout_ms), COMMAND_CHECK, NULL,
     "End the run after this long, with a last look at every process"},
    {"max-stall", &duration_type, FIELD(max_stall_ms), COMMAND_CHECK, "10m",
     "End the run when starvation has lasted this long; the default yields to --timeout"},
    {"abort", &switch_type, FIELD(abort), COMMAND_CHECK, NULL,
     "Fail by SIGABRT, for a test runner that ignores or inverts the exit status"},
    {"squeeze", &count_type, FIELD(squeeze), LAUNCHING, NULL,
     "Cap pools at N workers, so that a hazard becomes a deadlock"},
    {"follow", &switch_type, FIELD(follow), COMMANDS_ATTACHING, NULL,
     "Keep watching until interrupted, or until attach's processes end"},
    {"ptrace", &switch_type, FIELD(ptrace), COMMANDS_ATTACHING | COMMAND_TOP, NULL,
     "Stop each thread for a moment, for exact stacks; a call may then fail with EINTR"},
    {"debug-dir", &directories_type, FIELD(debug_dirs), REPORTING | COMMAND_TOP, NULL,
     "Look here too for debug files; may be repeated"},
    {"own", &patterns_type, FIELD(own), REPORTING | COMMAND_TOP, NULL,
     "Count code as your own if its function, file, binary, jar or assembly matches; may be "
     "repeated"},
    {"suppressions", &path_type, FIELD(suppressions), REPORTING, NULL,
     "Keep quiet about the findings that FILE lists"},
    {"print-suppressions", &switch_type, FIELD(print_suppressions), REPORTING, NULL,
     "Print the line that would suppress each finding"},
    {"all", &switch_type, FIELD(all), REPORTING, NULL, "Print every merged stack and every frame"},
    {"color", &colour_type, FIELD(colour), REPORTING | COMMAND_TOP, "auto",
     "Colour the text: auto, always or never"},
    {"log", &path_type, FIELD(log), WATCHING, NULL,
     "Append the text reports to FILE; %p is the process id"},
    {"json", &path_type, FIELD(json), REPORTING, NULL,
     "Append a line of JSON to FILE for each finding; %p is the process id"},
    {"html", &path_type, FIELD(html), CONCLUDING, NULL, "Write the report as one web page"},
    {"junit", &path_type, FIELD(junit), CONCLUDING, NULL, "Write the report as JUnit XML"},
    {"github", &switch_type, FIELD(github), COMMAND_CHECK | COMMAND_REPORT, NULL,
     "Annotate the guilty lines in GitHub Actions"},
    {"metrics", &path_type, FIELD(metrics), WATCHING, NULL,
     "Keep FILE up to date with Prometheus metrics"},
    {"machine", &name_type, FIELD(machine), COMMANDS_ATTACHING | COMMAND_RUN | COMMAND_WATCH, NULL,
     "Call this machine NAME in findings and metrics, instead of by its host name"},
    {"on-finding", &command_type, FIELD(on_finding), WATCHING, NULL,
     "Run CMD in a shell for each finding, with its JSON on stdin"},
};

const size_t option_count = COUNT_OF(option_table);
_Static_assert(COUNT_OF(option_table) <= 32, "`flagged` has a bit for each option");

void options_init(struct options *options, enum command_id command)
{
    *options = (struct options){.command = command};
    arena_init(&options->arena);
    FOR_EACH(spec, option_table, option_count)
        if (spec->fallback)
            option_set(options, spec, spec->fallback, NULL);
    options->given = 0;
}

void options_deinit(struct options *options)
{
    arena_deinit(&options->arena);
}

const struct option_spec *option_find(const char *name)
{
    FOR_EACH(spec, option_table, option_count)
        if (spelling_distance(name, spec->name) == 0)
            return spec;
    return NULL;
}

const struct option_spec *option_nearest(const char *name, unsigned commands)
{
    const struct option_spec *nearest = NULL;
    int shortest = SPELLING_FAR;
    FOR_EACH(spec, option_table, option_count) {
        int distance = spelling_distance(name, spec->name);
        if (spec->commands & commands && distance < shortest) {
            nearest = spec;
            shortest = distance;
        }
    }
    return nearest;
}

bool option_set(struct options *options, const struct option_spec *spec, const char *value,
                struct error *error)
{
    if (spec->type->placeholder && (!value || !*value))
        return fail(error, "needs a value (%s)", spec->type->placeholder);
    if (!spec->type->parse(&options->arena, value ?: "yes", (char *)options + spec->offset, error))
        return false;
    options->given |= option_bit(spec);
    return true;
}
