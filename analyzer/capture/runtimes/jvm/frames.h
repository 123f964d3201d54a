/* The Java frames of a thread that waits. Such a thread has left a note of its last frame, for the
 * collector's sake, and nothing below that changes until it goes on. */
#pragma once

#include "capture/runtimes/jvm/code.h"

struct java_frame {
    const struct java_method *method;
    int index; /* of the bytecode */
    /* Its variables lie within these words. A compiled frame shares them with those inlined in it.
     */
    uint64_t start, end;
    uint64_t place;      /* the word in it that says where it is in its code */
    bool is_saved;       /* in the heap, where a collector may have compressed its references */
    bool is_interpreted; /* then the first variable is the last of the words, and so on down */
};

struct java_frames {
    struct java_frame *frames; /* innermost first; from malloc() */
    size_t count, capacity;
};

/* `thread` is a JavaThread. False, with `frames` as they were, if it is running Java code. */
bool frames_walk(struct hotspot *vm, uint64_t thread, struct java_frames *frames);

/* Adds the frames that a virtual thread keeps in the heap: all of them while it has no carrier, and
 * else those that it has not yet returned to. */
void frames_add_saved(struct hotspot *vm, struct object thread, struct java_frames *frames);
/* Copies the words of those frames, and returns how many. */
size_t frames_copy_saved(struct hotspot *vm, struct object thread, uint64_t *words, size_t limit);
/* A frame with no method, whose variables are the objects that it has locked. From JDK 24. */
struct java_frame frames_saved_locks(struct hotspot *vm, struct object thread);

/* How many of the innermost frames lie within a call that borrows a connection. */
size_t frames_borrowing_depth(const struct java_frames *frames);

/* Without the frames that a stack trace hides. */
const struct stack *frames_stack(struct hotspot *vm, struct arena *arena,
                                 const struct java_frames *frames);

/* Visits what its variables refer to. A dead variable may refer to anything. */
void frame_each_object(struct hotspot *vm, const struct java_frame *frame,
                       void (*visit)(void *context, struct object object), void *context);
/* The same for one variable of an interpreted frame. */
struct object frame_variable(struct hotspot *vm, const struct java_frame *frame, unsigned slot);
/* An object in the frame that is of its method's class: most likely `this`. */
struct object frame_receiver(struct hotspot *vm, const struct java_frame *frame);
