#include "pools/native/groups/anatomy.h"

#include "base/macros.h"
#include "pools/native/words.h"
#include "threads/wait_frames.h"

#include <fnmatch.h>
#include <string.h>

static const char C_LIBRARIES[] = "@(libc|libpthread|libpoolwatch|lib[amt]san|ld-musl)[.-]*";
static const char THREAD_LIBRARIES[] =
    "@(libstdc++|libc++|libboost_thread|libapr-1|libglib-2|libQt?Core|libSDL?|libnspr4|"
    "libPocoFoundation|libACE|libwx_base*)[.-]*";
static const char START_WORDS[] = "start thread|thread start|clone|trampoline|thread wrapper|"
                                  "thread proxy|native thread routine|thread native entry|"
                                  "posix thread function|spawn thread|runnable entry";
static const char LOOP_WORDS[] = "worker|workers|thread pool|threadpool|pooled thread|work loop";
static const char POOL_WORDS[] =
    "worker|workers|work|pool|threadpool|pooled|tpool|thpool|executor|"
    "scheduler|dispatch|dispatcher|consumer|consume|task|tasks|job|jobs";
static const char GIVE_WORDS[] = "push|enqueue|submit|put|post|schedule|add task|add job|add work";
static const char WAIT_WORDS[] = "sleep|usleep|msleep|nanosleep|cond wait|cond timedwait|sem wait|"
                                 "timedwait|condition wait|futex|wait impl";

static bool module_is(const struct frame *frame, const char *pattern)
{
    return frame->module && fnmatch(pattern, basename(frame->module), FNM_EXTMATCH) == 0;
}

static bool is_standard(const struct frame *frame)
{
    return module_is(frame, C_LIBRARIES) ||
           (frame->function && (frame->library || !frame->file) &&
            fnmatch("@(std::|core::|alloc::|__)*", frame->function, FNM_EXTMATCH) == 0);
}

bool frames_have_words(const struct frame *inner, const struct frame *outer, const char *words)
{
    for (const struct frame *frame = inner; frame <= outer; frame++)
        if (name_has_words(frame->function, words))
            return true;
    return false;
}

static bool is_joint(const struct anatomy *anatomy, const struct frame *frame)
{
    return anatomy->shapes[frame - anatomy->stack->frames].indirect;
}

/* The innermost frame of those that `outer` reaches by direct calls. */
static const struct frame *segment_end(const struct anatomy *anatomy, const struct frame *outer)
{
    const struct frame *frame = outer;
    for (bool joint = false; frame > anatomy->stack->frames; frame--) {
        joint |= is_joint(anatomy, frame);
        if (joint && !frame[-1].inlined)
            break;
    }
    return frame;
}

/* A lone frame of std::thread with nothing known to be inlined in it may hold the whole loop. */
static bool is_standard_wrapper(const struct frame *inner, const struct frame *outer)
{
    for (const struct frame *frame = inner; frame <= outer; frame++)
        if (!is_standard(frame))
            return false;
    return inner < outer;
}

/* Code that calls through a pointer only once starts the thread, whatever it is called. */
static bool runs_once(const struct anatomy *anatomy, const struct frame *inner,
                      const struct frame *outer)
{
    for (const struct frame *frame = inner; frame <= outer; frame++) {
        const struct call_shape *shape = &anatomy->shapes[frame - anatomy->stack->frames];
        if (!frame->inlined && (shape->in_loop || !shape->entry))
            return false;
    }
    return !module_is(inner - 1, C_LIBRARIES);
}

static const struct frame *skip_start(struct anatomy *anatomy)
{
    const struct stack *stack = anatomy->stack;
    const struct frame *frame = &stack->frames[stack->depth - 1];
    /* The program's _start, or in a static one musl's __clone and start. */
    while (frame > stack->frames && own_name_is(frame->function, "start|clone"))
        frame--;
    while (frame > stack->frames && module_is(frame, C_LIBRARIES))
        frame--;
    const struct frame *routine = frame;
    for (const struct frame *end; (end = segment_end(anatomy, frame)) > stack->frames;
         frame = end - 1) {
        bool known = (frame == routine && module_is(frame, THREAD_LIBRARIES)) ||
                     own_name_has_words(frame->function, START_WORDS);
        if (!(known && is_joint(anatomy, frame)) && !is_standard_wrapper(end, frame) &&
            !runs_once(anatomy, end, frame))
            break;
    }
    anatomy->wrapped = frame != routine;
    return frame;
}

/* A program's own wrapper of threads has no telling name, but the loop that it calls may have. */
static void find_loop(const struct frame *entry, struct anatomy *anatomy)
{
    const struct stack *stack = anatomy->stack;
    anatomy->loop = entry;
    for (const struct frame *outer = entry;;) {
        const struct frame *inner = segment_end(anatomy, outer);
        if (frames_have_words(inner, outer, outer == entry ? POOL_WORDS : LOOP_WORDS)) {
            anatomy->loop = outer;
            anatomy->wrapped |= outer != entry;
            anatomy->named_as_pool = true;
            return;
        }
        if (inner == stack->frames)
            return;
        outer = inner - 1;
    }
}

static bool is_part_of_wait(const struct frame *frame)
{
    return is_standard(frame) || frames_is_wait(frame) ||
           own_name_has_words(frame->function, WAIT_WORDS) ||
           (own_name_has_words(frame->function, "wait") &&
            name_has_words(frame->function, "cond|condition|semaphore|event|monitor"));
}

/* A queue behind an interface is no task. */
static void find_task(struct anatomy *anatomy)
{
    const struct frame *first = anatomy->stack->frames;
    for (const struct frame *outer = anatomy->loop; !anatomy->task;) {
        const struct frame *inner = segment_end(anatomy, outer);
        if (inner == first || (module_is(inner, C_LIBRARIES) && module_is(inner - 1, C_LIBRARIES)))
            return;
        outer = inner - 1;
        bool is_queue = name_has_words(outer->function, "queue") &&
                        own_name_has_words(outer->function, "pop|take|dequeue");
        if (!is_queue)
            anatomy->task = outer;
    }
    for (const struct frame *frame = first; frame <= anatomy->task; frame++)
        anatomy->runs_user_task |= !frame->library;
}

bool anatomy_is_giving(const struct anatomy *anatomy)
{
    const struct frame *outer = anatomy->task ? anatomy->task : anatomy->loop - 1;
    return frames_have_words(anatomy->caller, outer, GIVE_WORDS);
}

bool anatomy_of(struct look_context *look, const struct stack *stack, struct anatomy *anatomy)
{
    if (!stack || !stack->depth)
        return false;
    struct call_shape *shapes =
        ARENA_ARRAY(&look->snapshot->arena, struct call_shape, stack->depth);
    for (size_t i = 0; i < stack->depth; i++)
        if (!stack->frames[i].inlined)
            shapes[i] = stacks_call_shape(look->stacks, &stack->frames[i]);
    *anatomy = (struct anatomy){.stack = stack, .shapes = shapes, .caller = stack->frames};
    find_loop(skip_start(anatomy), anatomy);
    if (module_is(anatomy->loop, C_LIBRARIES))
        return false;
    while (anatomy->caller < anatomy->loop && is_part_of_wait(anatomy->caller))
        anatomy->caller++;
    for (const struct frame *frame = anatomy->caller; frame <= anatomy->loop; frame++)
        anatomy->calls += frame == anatomy->loop || !(frame->inlined || is_standard(frame));
    anatomy->entry = stacks_call_shape(look->stacks, anatomy->loop).entry;
    anatomy->runs_asio = stack_find(stack, "asio::detail::scheduler::");
    find_task(anatomy);
    return true;
}
