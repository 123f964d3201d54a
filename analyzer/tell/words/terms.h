/* Numbers, names and places as every form spells them. All results are printable, never NULL. */
#pragma once

#include "judge/finding.h"

/* "1 task", "1,024 tasks" */
const char *say_count(struct arena *arena, uint64_t count, const char *noun);
const char *say_number(struct arena *arena, uint64_t number);
/* "250 ms", "2.0 s", "3 min 20 s" */
const char *say_duration(struct arena *arena, int64_t ms);
/* "2025-03-09 14:05:59 UTC"; "" if unknown */
const char *say_time(struct arena *arena, int64_t unix_ms);
/* "2.000", for machines */
const char *say_seconds(struct arena *arena, int64_t ms);
/* "30358-30365, 30370", and no more than fits a line */
const char *say_tids(struct arena *arena, const pid_t *unsorted, size_t count);
/* Joins with `separator`; either part may be empty. */
const char *say_both(struct arena *arena, const char *first, const char *separator,
                     const char *second);

/* Of a pool, thread or program. */
const char *say_name(struct arena *arena, const char *name);
/* A sentence that a source of evidence wrote, perhaps around a host's bytes. */
const char *say_prose(struct arena *arena, const char *text);
/* "thumbd (pid 30356)" */
const char *say_process(struct arena *arena, const char *program, pid_t pid);
/* A pool or a resource, and not mere threads. */
bool party_has_queue(const struct party *party);
/* "thread", "goroutine" */
const char *thread_noun(const struct party *party);
/* "pool \"render\"", "thread \"main\"" */
const char *say_party(struct arena *arena, const struct party *party);

/* The function, with long template arguments left out; or "module+0x1a2b". */
const char *say_function(struct arena *arena, const struct frame *frame);
/* "svc.c:16", or else the module; "" if say_function has said it all. */
const char *say_source(struct arena *arena, const struct frame *frame);
/* The shortest way to point at it: "svc.c:16", or else the function. */
const char *say_place(struct arena *arena, const struct frame *frame);
/* "scale (svc.c:4)" for what queued tasks run, or else where they were submitted */
const char *say_origin(struct arena *arena, const struct origin *origin);
/* "render_page (svc.c:16)" of the stack's culprit */
const char *say_site(struct arena *arena, const struct stack *stack);
