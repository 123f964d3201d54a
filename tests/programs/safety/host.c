#include "host.h"

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/wait.h>

extern const struct host_case __start_cases[], __stop_cases[];

char **arguments;

bool is_case(char **argv, const char *name)
{
    return argv[1] && strcmp(argv[1], name) == 0;
}

void become_case(char *name)
{
    arguments[1] = name;
    execv(arguments[0], arguments);
    abort();
}

long note(const char *what, long value)
{
    printf("%s = %ld%s%s\n", what, value, value < 0 ? ", " : "", value < 0 ? strerror(errno) : "");
    return value;
}

void need(const char *what, bool holds)
{
    if (holds)
        return;
    printf("needs %s", what);
    exit(STATUS_UNAVAILABLE);
}

void *find_record(size_t *size)
{
    char line[BUFSIZ], *start = NULL;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (!start && fgets(line, sizeof line, maps))
        if (strstr(line, "poolwatch-record") && strstr(line, " 00000000 ")) {
            char *dash;
            start = (char *)strtoul(line, &dash, 16);
            *size = strtoul(dash + 1, NULL, 16) - (size_t)start;
        }
    fclose(maps);
    return start;
}

pthread_t start_thread(void *(*routine)(void *), void *argument)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, routine, argument) != 0)
        abort();
    return thread;
}

void in_child(void (*function)(void))
{
    pid_t child = fork();
    if (child == 0) {
        function();
        exit(0);
    }
    int status = -1;
    waitpid(child, &status, 0);
    if (WIFEXITED(status) && WEXITSTATUS(status) == STATUS_UNAVAILABLE)
        exit(STATUS_UNAVAILABLE);
    if (NOTE(status) != 0)
        exit(1);
}

static void map_own_id(const char *file, unsigned id)
{
    int fd = open(file, O_WRONLY);
    NEED(dprintf(fd, "%u %u 1", id, id) > 0);
    close(fd);
}

void enter_namespaces(int flags)
{
    uid_t user = geteuid();
    NEED(unshare(flags | CLONE_NEWNS | (user ? CLONE_NEWUSER : 0)) == 0);
    if (user)
        map_own_id("/proc/self/uid_map", user);
    NEED(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0);
}

static void note_surroundings(void)
{
    DIR *descriptors = opendir("/proc/self/fd");
    for (const struct dirent *entry; (entry = readdir(descriptors));)
        printf("descriptor %s\n", entry->d_name);
    closedir(descriptors);

    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action = {0};
        sigaction(number, NULL, &action);
        if (action.sa_handler != SIG_DFL || sigismember(&blocked, number))
            printf("signal %d\n", number);
    }
    for (char **variable = environ; *variable; variable++)
        if (strstr(*variable, "POOLWATCH_") && !strstr(*variable, "POOLWATCH_OPTIONS="))
            puts(*variable);
}

CASE(plain)
{
    struct stat tasks;
    stat("/proc/self/task", &tasks);
    NOTE(tasks.st_nlink);
    use_threads();
    note_surroundings();
    finale();
}

CASE(hazard)
{
    risk_deadlock();
}

CASE(secure)
{
    NEED(getauxval(AT_SECURE));
    risk_deadlock();
    NOTE(find_record(&(size_t){0}) != NULL);
    NOTE(dlsym(RTLD_DEFAULT, "poolwatch_note_v1") != NULL);
}

int main(int argc, char **argv)
{
    (void)argc;
    NOTE(errno);
    fflush(stdout);
    setvbuf(stdout, NULL, _IOLBF, 0);
    arguments = argv;
    for (const struct host_case *each = __start_cases; each < __stop_cases; each++)
        if (is_case(argv, each->name)) {
            each->run();
            puts("done");
            return 0;
        }
    fputs("no such case\n", stderr);
    return 2;
}
