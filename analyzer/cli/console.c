#include "cli/console.h"

#include "cli/buffered_writer.h"
#include "cli/draft.h"
#include "cli/inheritance.h"

#include <ctype.h>
#include <stdarg.h>
#include <string.h>
#include <syslog.h>

static struct buffered_writer standard_error = {.fd = STDERR_FILENO};
static bool detached;

static void write_to_syslog(const char *text)
{
    while (*(text += strspn(text, "\n"))) {
        int length = (int)strcspn(text, "\n");
        syslog(LOG_DAEMON | LOG_WARNING, "%.*s", length, text);
        text += length;
    }
}

void console_write(const char *text)
{
    if (detached)
        write_to_syslog(text);
    else
        writer_write(&standard_error, text);
}

bool complain(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    SCOPED_FREE char *message = NULL;
    if (vasprintf(&message, format, arguments) < 0) /* xvasprintf() leaves too little room for %m */
        xmalloc_failed(0);
    va_end(arguments);
    for (char *letter = message; *letter; letter++)
        if (iscntrl((unsigned char)*letter))
            *letter = '?';
    SCOPED_FREE char *line = xasprintf("poolwatch: %s\n", message);
    console_write(line);
    return false;
}

void console_tend(void)
{
    writer_flush(&standard_error, 0);
}

void console_finish(void)
{
    writer_flush(&standard_error, WRITER_LAST_PATIENCE_MS);
    writer_deinit(&standard_error);
}

void console_detach(void)
{
    writer_deinit(&standard_error);
    silence_descriptor(STDERR_FILENO);
    detached = true;
}

bool wants_colour(enum colour choice, int fd)
{
    if (choice != COLOUR_AUTO)
        return choice == COLOUR_ALWAYS;
    return isatty(fd) && !*(getenv("NO_COLOR") ?: "") && strcmp(getenv("TERM") ?: "", "dumb") != 0;
}
