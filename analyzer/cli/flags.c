#include "cli/flags.h"

#include "base/macros.h"
#include "cli/option_types.h"

#include <argp.h>
#include <libiberty/libiberty.h>
#include <stdlib.h>
#include <string.h>

enum { KEY_HELP = 'h', FIRST_OPTION_KEY = 0x100 /* no letter, so no short form */ };

struct parse {
    struct options *options;
    const struct command *command;
    int understood; /* so many words of argv */
    struct error *error;
    bool explained;
};

static bool takes_command_line(const struct command *command)
{
    return command->id & (COMMAND_RUN | COMMAND_CHECK);
}

static bool take_option(struct parse *parse, const struct option_spec *spec, const char *value)
{
    struct error cause;
    /* In "--json -- CMD" or "--json --all", getopt takes the next word for the value. */
    if (value && strncmp(value, "--", 2) == 0)
        value = NULL;
    parse->options->flagged |= option_bit(spec);
    return option_set(parse->options, spec, value, &cause) ||
           fail(parse->error, "--%s %s", spec->name, cause.message);
}

static bool take_operand(struct parse *parse, struct argp_state *state, char *word)
{
    struct options *options = parse->options;
    if (takes_command_line(parse->command)) {
        options->operands = &state->argv[state->next - 1];
        state->next = state->argc;
        return true;
    }
    if (!parse->command->operand || (options->operands && !parse->command->operands))
        return fail(parse->error, "%s: unexpected argument \"%s\"", parse->command->name, word);
    if (!options->operands)
        options->operands = ARENA_ARRAY(&options->arena, char *, state->argc);
    options->operands[countargv(options->operands)] = word;
    return true;
}

/* getopt would only say "unrecognized option". */
static void explain_refusal(struct parse *parse, const char *word)
{
    const char *command = parse->command->name;
    char *name = arena_strdup(&parse->options->arena, word + strspn(word, "-"));
    char *equals = strchrnul(name, '=');
    bool has_value = *equals;
    *equals = '\0';

    const struct option_spec *spec = option_nearest(name, ~0U);
    bool exact = spec && strncmp(word, "--", 2) == 0 && strcmp(name, spec->name) == 0;
    bool applies = spec && spec->commands & parse->command->id;
    if (exact && !applies)
        fail(parse->error, "%s has no --%s; see poolwatch %s --help", command, name, command);
    else if (exact && has_value)
        fail(parse->error, "--%s takes no value", name);
    else if (exact)
        take_option(parse, spec, NULL);
    else if (applies)
        fail(parse->error, "unknown option %s; did you mean --%s?", word, spec->name);
    else
        fail(parse->error, "unknown option %s; see poolwatch %s --help", word, command);
}

static void print_help(struct parse *parse, const struct argp *argp)
{
    argp_help(argp, stdout, ARGP_HELP_SHORT_USAGE | ARGP_HELP_LONG | ARGP_HELP_DOC,
              arena_printf(&parse->options->arena, "poolwatch %s", parse->command->name));
}

static error_t take_word(int key, char *word, struct argp_state *state)
{
    struct parse *parse = state->input;
    bool taken;
    if (key == KEY_HELP) {
        print_help(parse, state->root_argp);
        exit(EXIT_SUCCESS);
    } else if (key == ARGP_KEY_ARG) {
        taken = take_operand(parse, state, word);
    } else if (key >= FIRST_OPTION_KEY && key < FIRST_OPTION_KEY + (int)option_count) {
        taken = take_option(parse, &option_table[key - FIRST_OPTION_KEY], word);
    } else {
        return ARGP_ERR_UNKNOWN;
    }
    parse->understood = state->next;
    parse->explained = !taken;
    return taken ? 0 : EINVAL;
}

static const struct argp_option *flags_of(struct arena *arena, const struct command *command)
{
    struct argp_option *flags = ARENA_ARRAY(arena, struct argp_option, option_count + 2);
    int count = 0;
    FOR_EACH(spec, option_table, option_count) {
        if (!(spec->commands & command->id))
            continue;
        flags[count] = (struct argp_option){
            .name = spec->name,
            .key = FIRST_OPTION_KEY + (int)(spec - option_table),
            .arg = spec->type->placeholder,
            .doc = spec->fallback
                       ? arena_printf(arena, "%s (default %s)", spec->help, spec->fallback)
                       : spec->help,
            .group = count + 1, /* or argp would sort them by name */
        };
        count++;
    }
    flags[count] = (struct argp_option){"help", KEY_HELP, .doc = "Print this help", .group = -1};
    return flags;
}

bool flags_parse(struct options *options, const struct command *command, char **argv,
                 struct error *error)
{
    struct arena *arena = &options->arena;
    const struct argp argp = {
        .options = flags_of(arena, command),
        .parser = take_word,
        .args_doc = takes_command_line(command) ? "[--] CMD [ARG...]" : command->operands ?: command->operand,
        .doc = arena_printf(arena, "%s\v%s", command->purpose ?: "", command->details),
    };
    struct parse parse = {.options = options, .command = command, .understood = 1, .error = error};
    unsigned mode = ARGP_IN_ORDER | ARGP_NO_ERRS | ARGP_NO_HELP;
    if (argp_parse(&argp, countargv(argv), argv, mode, NULL, &parse) != 0) {
        if (!parse.explained)
            explain_refusal(&parse, argv[parse.understood]);
        return false;
    }
    if (command->operand && !options->operands)
        return fail(error, "%s needs a %s; see poolwatch %s --help", command->name,
                    command->operand, command->name);
    return true;
}
