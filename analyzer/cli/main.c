#include "base/macros.h"
#include "base/scoped.h"
#include "capture/stacks/ownership.h"
#include "capture/target/clients.h"
#include "cli/console.h"
#include "cli/flags.h"
#include "cli/inheritance.h"
#include "cli/option_string.h"
#include "cli/spelling.h"
#include "cli/status.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/utsname.h>

static const struct command *const commands[] = {
    &run_command,    &check_command, &attach_command, &scan_command,
    &report_command, &top_command,   &watch_command,
};

/* libunwind tries this call as it starts, for the sake of unwinding its own process, which ours
 * never does. systemd's SystemCallFilter=@system-service kills on it. */
int mincore(void *start, size_t length, unsigned char *pages) // NOLINT(readability-non-const-*)
{
    (void)start, (void)length, (void)pages;
    errno = ENOSYS;
    return -1;
}

static void print_usage(FILE *out)
{
    fputs("Usage: poolwatch COMMAND [OPTION...] ARG...\n"
          "Finds starved and deadlocked thread pools, and names the line to blame.\n\n",
          out);
    FOR_EACH(each, commands, COUNT_OF(commands))
        if ((*each)->purpose)
            fprintf(out, "  %-6s %-5s %s\n", (*each)->name, (*each)->operand ?: "",
                    (*each)->purpose);
    fputs("\n  poolwatch COMMAND --help   lists a command's options\n"
          "  poolwatch --version        prints the version\n\n"
          "LD_PRELOAD=libpoolwatch.so CMD watches a program without this command.\n"
          "Options can also be set as " OPTIONS_VARIABLE "=stall=5s:json=FILE.\n",
          out);
}

static const struct command *find_command(const char *name)
{
    const char *nearest = NULL;
    FOR_EACH(each, commands, COUNT_OF(commands)) {
        if (strcmp(name, (*each)->name) == 0)
            return *each;
        if ((*each)->purpose && spelling_distance(name, (*each)->name) < SPELLING_FAR)
            nearest = (*each)->name;
    }
    if (nearest)
        complain("unknown command \"%s\"; did you mean \"%s\"?", name, nearest);
    else
        complain("unknown command \"%s\"; see poolwatch --help", name);
    return NULL;
}

/* Names every fault, not just the first. */
static bool read_environment(struct options *options)
{
    bool sound = true;
    struct error error;
    for (const char *cursor = getenv(OPTIONS_VARIABLE) ?: ""; *cursor;)
        if (!option_string_next(options, &cursor, &error))
            sound = complain("%s", error.message);

    bool looks_once = options->command & COMMANDS_ATTACHING && !options->follow;
    if (options->stall_ms == 0 && !looks_once) {
        const struct option_spec *stall = option_find("stall");
        option_set(options, stall, stall->fallback, NULL);
        sound = complain("a stall time of 0 is only for a single look by attach or scan");
    }
    return sound;
}

static int execute(const struct command *command, char **argv)
{
    SCOPED(options_deinit) struct options options;
    options_init(&options, command->id);
    struct error error;
    if (!flags_parse(&options, command, argv, &error)) {
        complain("%s", error.message);
        return STATUS_TROUBLE;
    }
    /* The host of a side process runs whatever happens here, and is better off watched. */
    if (!read_environment(&options) && command->id != COMMAND_WATCH)
        return STATUS_TROUBLE;
    for (const char **pattern = options.own; pattern && *pattern; pattern++)
        ownership_claim(*pattern);
    struct utsname system;
    if (!options.machine && option_find("machine")->commands & command->id && uname(&system) == 0)
        options.machine = system.nodename;
    identity_name_machine(command->id == COMMAND_CHECK ? NULL : options.machine);
    return command->main(&options);
}

int main(int argc, char **argv)
{
    inheritance_note();
    if (argc < 2) {
        print_usage(stderr);
        return STATUS_TROUBLE;
    }
    if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help")) {
        print_usage(stdout);
        return STATUS_OK;
    }
    if (!strcmp(argv[1], "--version") || !strcmp(argv[1], "-V")) {
        puts("poolwatch " POOLWATCH_VERSION);
        return STATUS_OK;
    }
    const struct command *command = find_command(argv[1]);
    int status = command ? execute(command, argv + 1) : STATUS_TROUBLE;
    console_finish();
    return status;
}
