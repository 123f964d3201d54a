#include "base/fiber.h"

#include <criterion/criterion.h>
#include <unistd.h>

enum { AN_HOUR_MS = 3600 * 1000 };

struct question {
    int pipe[2];
    char answer;
};

static void await_answer(void *argument)
{
    struct question *question = argument;
    fiber_wait(question->pipe[0], AN_HOUR_MS);
    cr_assert_eq(read(question->pipe[0], &question->answer, 1), 1);
}

static struct fiber *ask(struct question *question)
{
    cr_assert_eq(pipe(question->pipe), 0);
    return fiber_start(await_answer, question);
}

Test(fiber, one_that_waits_holds_up_no_other)
{
    struct question slow = {0}, quick = {0};
    struct fiber *first = ask(&slow), *second = ask(&quick);
    cr_assert_eq(write(quick.pipe[1], "q", 1), 1);
    cr_assert_eq(fiber_resume(first), first);
    cr_assert_null(fiber_resume(second));
    cr_assert_eq(quick.answer, 'q');

    cr_assert_eq(write(slow.pipe[1], "s", 1), 1);
    fiber_finish(first);
    cr_assert_eq(slow.answer, 's');
}

static void nap(void *woke)
{
    fiber_wait(-1, 1);
    *(bool *)woke = true;
}

Test(fiber, a_wait_for_no_descriptor_ends_with_its_time)
{
    bool woke = false;
    struct fiber *fiber = fiber_start(nap, &woke);
    cr_assert_not(woke);
    fiber_finish(fiber);
    cr_assert(woke);
}
