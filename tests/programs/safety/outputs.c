/* Processes whose stderr is in no state to take a message. */
#include "host.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

static void give_library_cause_to_speak(void)
{
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, 0});
    use_threads();
}

static void give_both_cause_to_speak(void)
{
    in_child(give_library_cause_to_speak);
    in_child(risk_deadlock);
    finale();
}

CASE(stderr_closed)
{
    close(STDERR_FILENO);
    give_both_cause_to_speak();
}

static void note_size_of_stderr(void)
{
    struct stat file;
    fstat(STDERR_FILENO, &file);
    NOTE(file.st_size);
}

CASE(stderr_is_a_database)
{
    close(STDERR_FILENO);
    NOTE(open("database", O_WRONLY | O_APPEND | O_CREAT | O_TRUNC, 0600));
    give_both_cause_to_speak();
    note_size_of_stderr();
}

CASE(stderr_becomes_a_database)
{
    use_threads();
    close(STDERR_FILENO);
    NOTE(open("database", O_RDWR | O_CREAT | O_TRUNC, 0600));
    finale();
}

CASE(stderr_becomes_a_log)
{
    use_threads();
    NOTE(dup2(open("log", O_WRONLY | O_APPEND | O_CREAT, 0600), STDERR_FILENO));
    finale();
}

CASE(stderr_is_reopened)
{
    NOTE(freopen("log", "a", stderr) != NULL);
    finale();
}

CASE(stderr_full)
{
    int ends[2];
    NOTE(pipe2(ends, O_NONBLOCK));
    dup2(ends[1], STDERR_FILENO);
    while (write(STDERR_FILENO, "........", 8) > 0) {
    }
    fcntl(STDERR_FILENO, F_SETFL, 0);
    give_both_cause_to_speak();
    NOTE(fcntl(STDERR_FILENO, F_GETFL) & O_NONBLOCK);
}

CASE(stderr_broken)
{
    int ends[2];
    NOTE(pipe(ends));
    dup2(ends[1], STDERR_FILENO);
    close(ends[0]);
    give_both_cause_to_speak();
}

CASE(stderr_on_full_disk)
{
    dup2(open("/dev/full", O_WRONLY), STDERR_FILENO);
    give_both_cause_to_speak();
}

/* The watcher starts with the pipe as its stderr, and lives on after the host has closed it. */
CASE(reader_awaits_end)
{
    int ends[2];
    char byte;
    NOTE(pipe(ends));
    dup2(ends[1], STDERR_FILENO);
    use_threads();
    close(ends[1]);
    close(STDERR_FILENO);
    NOTE(read(ends[0], &byte, 1));
    finale();
}

/* A write by this user would clear the bit, but not one by root. */
CASE(stderr_is_setuid)
{
    dup2(open("program", O_WRONLY | O_CREAT | O_TRUNC, 0600), STDERR_FILENO);
    NEED(geteuid() == 0 && fchmod(STDERR_FILENO, S_ISUID | 0600) == 0 && setuid(NOBODY) == 0);
    risk_deadlock();
    note_size_of_stderr();
    finale();
}
