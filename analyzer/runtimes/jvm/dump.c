#include "runtimes/jvm/dump.h"

#include "base/macros.h"

#include <limits.h>
#include <stdlib.h>
#include <uthash.h>
#include <utlist.h>

enum { MAX_FRAMES = 1024 }; /* as many as the JVM prints */

struct monitor {
    uint64_t address;
    pid_t owner;
    UT_hash_handle hh;
};

struct entry {
    struct dumped_thread thread; /* first, so that the list of threads is one of entries */
    uint64_t wanted;             /* a monitor that it waits to enter */
    uint64_t released;           /* one that it waits in, which the dump also lists as locked */
};

struct parser {
    struct arena *arena;
    struct dumped_thread *threads;
    struct entry *current;
    struct frame *frames; /* of `current` */
    struct monitor *monitors;
};

static char *after(char *text, const char *prefix)
{
    size_t length = strlen(prefix);
    return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

static bool is_library(char *function)
{
    static const char *const PACKAGES[] = {
        "java.",    "javax.",      "jakarta.",           "jdk.",          "sun.",
        "com.sun.", "kotlin.",     "kotlinx.",           "scala.",        "clojure.",
        "groovy.",  "org.apache.", "org.eclipse.jetty.", "io.netty.",     "io.grpc.",
        "reactor.", "com.zaxxer.", "com.google.common.", "io.reactivex.", "org.springframework.",
    };
    FOR_EACH(package, PACKAGES, COUNT_OF(PACKAGES))
        if (after(function, *package))
            return true;
    return false;
}

/* java.util.concurrent.FutureTask.get(java.base@17.0.15/FutureTask.java:190) */
static void add_frame(struct parser *parser, char *line)
{
    char *place = strchr(line, '(');
    struct stack *stack = &parser->current->thread.stack;
    /* A lambda's hidden class is named by its address, and only passes the call on. */
    if (!place || stack->depth == MAX_FRAMES || strstr(line, "$$Lambda"))
        return;
    *place++ = '\0';
    place[strcspn(place, ")")] = '\0';
    struct frame frame = {.function = line, .library = is_library(line)};

    char *slash = strrchr(place, '/'), *colon = strrchr(place, ':');
    char *file = slash ? slash + 1 : place;
    if (slash) {
        place[strcspn(place, "@/")] = '\0';
        frame.module = place;
    }
    if (colon && colon > file) {
        *colon = '\0';
        long number = strtol(colon + 1, NULL, 10);
        frame.line = number > 0 && number < INT_MAX ? (int)number : 0;
    }
    if (strcmp(file, "Native Method") != 0 && strcmp(file, "Unknown Source") != 0)
        frame.file = file;
    parser->frames[stack->depth++] = frame;
}

static void add_monitor(struct parser *parser, char *line)
{
    const char *bracket = strchr(line, '<');
    uint64_t address = bracket ? strtoull(bracket + 1, NULL, 16) : 0;
    struct entry *entry = parser->current;
    if (after(line, "waiting to lock ")) {
        entry->wanted = address;
    } else if (after(line, "waiting to re-lock ")) {
        entry->wanted = entry->released = address;
    } else if (after(line, "waiting on ")) {
        entry->released = address;
    } else if (after(line, "locked ") && address && address != entry->released) {
        struct monitor *monitor = ARENA_NEW(parser->arena, struct monitor);
        *monitor = (struct monitor){.address = address, .owner = entry->thread.tid};
        HASH_ADD(hh, parser->monitors, address, sizeof address, monitor);
    }
}

static void end_thread(struct parser *parser)
{
    if (!parser->current)
        return;
    struct stack *stack = &parser->current->thread.stack;
    stack->frames = memcpy(ARENA_ARRAY(parser->arena, struct frame, stack->depth), parser->frames,
                           stack->depth * sizeof(struct frame));
    parser->current = NULL;
}

/* "main" #1 prio=5 os_prio=0 tid=0x00007f3c nid=0x2a1f waiting on condition. The name may hold
 * anything, so the line is read from its last quote. Since JDK 19 the id is decimal, and also
 * stands in the first brackets, which is all that the carrier of a virtual thread has. */
static void begin_thread(struct parser *parser, char *line)
{
    char *quote = strrchr(line, '"');
    if (!quote)
        return;
    const char *id = strstr(quote, " nid="), *bracket = strchr(quote, '[');
    long tid = id        ? strtol(id + strlen(" nid="), NULL, 0)
               : bracket ? strtol(bracket + 1, NULL, 10)
                         : 0;
    if (tid <= 0 || tid > INT_MAX)
        return;
    *quote = '\0';
    parser->current = ARENA_NEW(parser->arena, struct entry);
    parser->current->thread =
        (struct dumped_thread){.tid = (pid_t)tid, .name = line + (*line == '"')};
    LL_PREPEND(parser->threads, &parser->current->thread);
}

static void parse_line(struct parser *parser, char *line)
{
    char *rest;
    if (*line != ' ' && *line != '\t') {
        end_thread(parser);
        begin_thread(parser, line);
    } else if (parser->current && (rest = after(line, "\tat "))) {
        add_frame(parser, rest);
    } else if (parser->current && (rest = after(line, "\t- "))) {
        add_monitor(parser, rest);
    } else if (parser->current && after(line, "   Mounted virtual thread")) {
        parser->current->thread.stack.depth = 0; /* its frames follow those of its carrier */
    }
}

struct dumped_thread *dump_parse(struct arena *arena, char *text)
{
    struct parser parser = {.arena = arena, .frames = ARENA_ARRAY(arena, struct frame, MAX_FRAMES)};
    while (text)
        parse_line(&parser, strsep(&text, "\n"));
    end_thread(&parser);

    for (struct dumped_thread *thread = parser.threads; thread; thread = thread->next) {
        const uint64_t *wanted = &((struct entry *)thread)->wanted;
        struct monitor *monitor;
        HASH_FIND(hh, parser.monitors, wanted, sizeof *wanted, monitor);
        if (monitor && monitor->owner != thread->tid)
            thread->monitor_owner = monitor->owner;
    }
    HASH_CLEAR(hh, parser.monitors);
    return parser.threads;
}
