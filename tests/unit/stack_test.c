#include "facts/stack.h"

#include <criterion/criterion.h>

Test(stack, culprit_is_the_innermost_user_frame)
{
    const struct frame frames[] = {
        {.function = "wait", .library = true}, {.function = "render"}, {.function = "run"}};
    cr_assert_eq(stack_culprit(&(struct stack){frames, 3}), &frames[1]);
}

Test(stack, culprit_among_libraries_is_the_caller_of_the_waiting_module)
{
    const struct frame frames[] = {{.module = "libc.so.6", .library = true},
                                   {.module = "libc.so.6", .library = true},
                                   {.module = "libuv.so.1", .library = true}};
    cr_assert_eq(stack_culprit(&(struct stack){frames, 3}), &frames[2]);
    cr_assert_null(stack_culprit(NULL));
}
