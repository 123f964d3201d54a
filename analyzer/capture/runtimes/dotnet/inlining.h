/* The frames that the JIT has inlined away, of which the runtime keeps no record.
 *
 * The IL still has them. If a frame's statement does not itself call the method that is next on the
 * stack, but one of the program's methods that it calls does, and no other, then that one was
 * inlined. Where there are two ways, none is shown. */
#pragma once

#include "capture/runtimes/dotnet/clr.h"
#include "capture/runtimes/dotnet/nettrace.h"

enum { MAX_INLINED = 8 };

struct inlined {
    struct frame frames[MAX_INLINED + 1]; /* innermost first; the first may be a library's */
    size_t count;
};

/* Between `callee` and a statement of one of the program's methods. */
struct inlined inlined_in_method(struct arena *arena, struct definition method,
                                 struct il_range statement, const char *callee);

/* Between `callee` and a method made at run time, as ASP.NET makes one to call each handler. If the
 * way is not found, but just one of the `methods` that it calls is the program's, that is shown. */
struct inlined inlined_in_dynamic(struct arena *arena, const struct definition *methods,
                                  size_t count, const char *callee);
