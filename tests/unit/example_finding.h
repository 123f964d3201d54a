/* Findings for the tests of the output forms. They live until the test ends. */
#pragma once

#include "base/macros.h"
#include "tell/saved.h"

#define USER(name, at)                                                               \
    {                                                                                \
        .function = (name), .file = "/src/svc.c", .line = (at), .module = "/bin/svc" \
    }
#define LIBRARY(name, path)                                   \
    {                                                         \
        .function = (name), .module = (path), .library = true \
    }
#define STACK(...) \
    example_stack((struct frame[]){__VA_ARGS__}, COUNT_OF(((struct frame[]){__VA_ARGS__})))

/* Markup, quotes, escape codes, line breaks, invalid UTF-8, and what looks like an escape. */
#define HOSTILE "<b a=\"'&]]>%s\033[2J\r\n::x\xff\xc2\x9b\xed\xa0\x80\\x41\\"

struct arena *example_arena(void);
const struct stack *example_stack(const struct frame *frames, size_t depth);

/* Pool "render" waits on itself in render_page, and pool "http" is its victim. Every field is set.
 */
struct finding *example_finding(void);
/* The same with `text` for every string. */
struct finding *example_finding_with(const char *text);
/* Pool "http" falls behind, mostly in query(), and clients wait. */
struct finding *example_saturation(void);
/* Four workers hold a connection of "db" and want another, and twelve want their first. */
struct finding *example_exhaustion(void);

struct party *example_party(struct finding *finding, const char *name, enum role role);
/* So many more blocked members, whose ids follow those of the last call. */
struct waiters *example_waiters(struct party *party, size_t count, const struct stack *stack);

/* What `call` writes to the stream `out`. */
#define WRITTEN(call)                  \
    ({                                 \
        FILE *out = example_capture(); \
        call;                          \
        example_captured(out);         \
    })
FILE *example_capture(void);
const char *example_captured(FILE *out);
FILE *example_input(const char *bytes, size_t size);

/* Valid UTF-8, with no control character but the line feed. */
void assert_plain_text(const char *text);
