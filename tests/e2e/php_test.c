/* The lines of a PHP script. */
#include "runtimes_support.h"

#define SERVER "tests/programs/php/server.php"

static const char *const *command_with(const char *php, const char *mode)
{
    return keep_args(ARGS(program(php), "-n", textf("%s/%s", SOURCE_DIR, SERVER), mode));
}

static void assert_finds_the_line(const char *php)
{
    assert_diagnosed(&(struct shape){.argv = command_with(php, "silent-backend"),
                                     .via = VIA_RUN,
                                     .kind = "starvation",
                                     .culprit = "Stock::fetch",
                                     .source = SERVER,
                                     .marker = "the silent backend"});
}

static void assert_is_silent(const char *php)
{
    assert_healthy(RUN(.via = VIA_RUN, .argv = command_with(php, "quick"), .options = ARGS(STALL)));
}

#define VERSION(name, command)          \
    Test(php, name##_is_diagnosed)      \
    {                                   \
        assert_finds_the_line(command); \
    }                                   \
    Test(php, name##_is_left_alone)     \
    {                                   \
        assert_is_silent(command);      \
    }

VERSION(the_oldest, "php7.3")
VERSION(the_installed, "php")
VERSION(the_newest, "php8.5")
