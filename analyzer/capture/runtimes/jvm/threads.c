#include "capture/runtimes/jvm/threads.h"

enum { STATE_IN_NATIVE = 4, STATE_BLOCKED = 10 };              /* of a JavaThread */
enum { STATUS_RUNNABLE = 0x4, STATUS_ENTERS_MONITOR = 0x400 }; /* of a java.lang.Thread */

/* The kernel's names are cut at the end or, from JDK 26, in the middle. Only the JVM's native
 * threads are known by those. */
static bool is_service(const char *name)
{
    return matches(name,
                   "@(VM *|GC *|G1 *|C[12] Comp*|JVMCI*|Z[A-Z]*|X[A-Z]*|Shenand*|StrDedup*|"
                   "StringD*|Sweeper thread|Service Thread|Monitor Deflati*|Signal Dispatch*|"
                   "Attach Listener|Notification Th*|Reference Handl*|Finalizer|Common-Cleaner|"
                   "Cleaner-*|JFR *|Runtime*[0-9]|Archive*|DestroyJavaVM|VirtualThread-unblocker)");
}

static struct runtime_thread *thread_at(struct hotspot *vm, struct runtime_view *view,
                                        uint64_t address)
{
    uint64_t os_thread = address ? heap_pointer(&vm->heap, address + vm->structs.thread_os) : 0;
    return view_thread(
        view, (pid_t)heap_number(&vm->heap, os_thread + vm->structs.os_thread_id, sizeof(pid_t)));
}

struct object thread_fields(struct object thread)
{
    struct object holder = object_get(thread, "holder");
    return object_is(holder, "java/lang/Thread$FieldHolder") ? holder : thread;
}

struct object thread_task(struct object thread)
{
    struct object fields = thread_fields(thread);
    return object_get(fields, fields.address == thread.address ? "target" : "task");
}

struct runtime_thread *thread_of_object(struct jvm *jvm, struct runtime_view *view,
                                        struct object thread)
{
    if (object_is(thread, "java/lang/VirtualThread"))
        thread = object_get(thread, "carrierThread");
    return thread_at(&jvm->vm, view, object_number(thread, "eetop"));
}

struct java_thread *java_thread_of(struct jvm *jvm, const struct runtime_thread *thread)
{
    return thread->handle ? id_table_find(&jvm->threads, thread->thread->tid) : NULL;
}

const struct java_frames *java_thread_frames(struct jvm *jvm, const struct runtime_thread *thread)
{
    struct java_thread *java = java_thread_of(jvm, thread);
    const struct kernel_state *kernel = &thread->thread->kernel;
    if (!java)
        return NULL;
    if (java->frames.count && java->walked_at_wakeups == kernel->wakeups &&
        kernel->state == RUN_WAITING)
        return &java->frames;
    if (!frames_walk(&jvm->vm, thread->handle, &java->frames))
        return NULL;
    java->walked_in_task = java->task;
    java->walked_at_wakeups = kernel->state == RUN_WAITING ? kernel->wakeups : 0;
    return &java->frames;
}

static int64_t status_of(const struct java_thread *java)
{
    return object_number(thread_fields(java->object), "threadStatus");
}

/* The JVM keeps no note of it, but the class is in the frames of the JVM's own code. */
const struct type *thread_awaited_class(struct jvm *jvm, struct runtime_view *view,
                                        const struct runtime_thread *thread,
                                        struct runtime_thread **initialiser)
{
    enum { BEING_INITIALISED = 3, MAX_SCANNED_BYTES = 16 * 1024 };
    struct hotspot *vm = &jvm->vm;
    struct heap *heap = &vm->heap;
    const struct vm_structs *structs = &vm->structs;
    uint64_t start = thread->thread->kernel.sp;
    uint64_t end = heap_pointer(heap, thread->handle + structs->thread_anchor + structs->anchor_sp);
    if (!(status_of(java_thread_of(jvm, thread)) & STATUS_RUNNABLE) ||
        end - start > MAX_SCANNED_BYTES ||
        heap_number(heap, thread->handle + structs->thread_state, sizeof(int)) != STATE_BLOCKED)
        return NULL;
    for (uint64_t at = start & -sizeof(uint64_t); at < end; at += sizeof(uint64_t)) {
        uint64_t class = heap_pointer(heap, at);
        if (class % sizeof(uint64_t) ||
            heap_number(heap, class + structs->class_init_state, 1) != BEING_INITIALISED)
            continue;
        uint64_t owner = heap_pointer(heap, class + structs->class_init_thread);
        *initialiser = thread_at(vm, view, owner);
        if (*initialiser && owner != thread->handle && heap_type(heap, class))
            return heap_type(heap, class);
    }
    return NULL;
}

/* A runnable thread that the kernel has put to sleep inside the JVM waits for the collector, unless
 * it waits for a class. */
static bool is_runnable(struct jvm *jvm, struct runtime_view *view,
                        const struct runtime_thread *thread)
{
    struct hotspot *vm = &jvm->vm;
    uint64_t state = heap_number(&vm->heap, thread->handle + vm->structs.thread_state, sizeof(int));
    if (state == STATE_IN_NATIVE || thread->thread->wait.kind == WAIT_NONE)
        return false;
    if (hotspot_has_stale_objects(vm))
        return state != STATE_BLOCKED;
    struct runtime_thread *initialiser;
    return status_of(java_thread_of(jvm, thread)) & STATUS_RUNNABLE &&
           !(thread->role == ROLE_PROGRAM && thread_awaited_class(jvm, view, thread, &initialiser));
}

/* The JavaThread at `index`, given the one before it; 0 past the last. */
static uint64_t next_thread(struct hotspot *vm, uint64_t list, uint64_t index, uint64_t previous)
{
    struct heap *heap = &vm->heap;
    const struct vm_structs *structs = &vm->structs;
    if (!structs->thread_list)
        return heap_pointer(heap, index ? previous + structs->thread_next : structs->first_thread);
    if (index >= heap_number(heap, list + structs->thread_list_length, sizeof(uint32_t)))
        return 0;
    return heap_pointer(heap, heap_pointer(heap, list + structs->thread_list_items) +
                                  index * sizeof(uint64_t));
}

static void read_thread(struct jvm *jvm, struct runtime_view *view, struct runtime_thread *thread)
{
    struct hotspot *vm = &jvm->vm;
    struct java_thread *java = ID_TABLE_GET(&jvm->threads, thread->thread->tid, struct java_thread);
    uint64_t object = heap_pointer(&vm->heap, thread->handle + vm->structs.thread_object);
    java->object = object_at(
        &vm->heap, vm->structs.thread_object_is_handle ? hotspot_handle(vm, object) : object);
    uint64_t current = vm->structs.thread_current
                           ? heap_pointer(&vm->heap, thread->handle + vm->structs.thread_current)
                           : 0;
    java->current = current ? object_at(&vm->heap, hotspot_handle(vm, current)) : java->object;
    thread->name = hotspot_text(vm, &view->look->snapshot->arena, object_get(java->object, "name"));
    thread->role = is_service(thread->name ? thread->name : thread->thread->name) ? ROLE_SERVICE
                                                                                  : ROLE_PROGRAM;
    thread->is_runnable = is_runnable(jvm, view, thread);
}

static void release_thread(void *entry)
{
    free(((struct java_thread *)entry)->frames.frames);
}

void java_threads_forget(struct jvm *jvm)
{
    id_table_clear(&jvm->threads, release_thread);
}

bool java_threads_read(struct jvm *jvm, struct runtime_view *view)
{
    struct hotspot *vm = &jvm->vm;
    uint64_t list = heap_pointer(&vm->heap, vm->structs.thread_list), address = 0;
    bool any = false;
    /* The list may hold threads that have started since the snapshot was taken. */
    for (uint64_t i = 0; i < 2 * view->look->snapshot->thread_count; i++) {
        if (!(address = next_thread(vm, list, i, address)))
            break;
        struct runtime_thread *thread = thread_at(vm, view, address);
        if (thread) {
            thread->handle = address;
            read_thread(jvm, view, thread);
            any = true;
        }
    }
    FOR_EACH_RUNTIME_THREAD(thread, view)
        if (!thread->handle && is_service(thread->thread->name))
            thread->role = ROLE_SERVICE;
    id_table_sweep(&jvm->threads, release_thread);
    return any;
}

static uint64_t monitor_object(struct hotspot *vm, uint64_t monitor)
{
    enum { FIRST_JDK_WITH_HANDLES = 16 };
    uint64_t object = monitor ? heap_pointer(&vm->heap, monitor + vm->structs.monitor_object) : 0;
    return vm->version >= FIRST_JDK_WITH_HANDLES ? hotspot_handle(vm, object) : object;
}

struct object thread_awaited_monitor(struct jvm *jvm, const struct runtime_thread *thread)
{
    struct hotspot *vm = &jvm->vm;
    return object_at(
        &vm->heap,
        monitor_object(
            vm, heap_pointer(&vm->heap, thread->handle + vm->structs.thread_waiting_monitor)));
}

static bool is_on_lock_stack(struct hotspot *vm, uint64_t thread, uint64_t object)
{
    enum { MAX_LOCKS = 16 };
    const struct vm_structs *structs = &vm->structs;
    uint64_t stack = thread + structs->thread_lock_stack, at = stack + structs->lock_stack_items;
    uint64_t top =
        thread + heap_number(&vm->heap, stack + structs->lock_stack_top, sizeof(uint32_t));
    for (int i = 0; structs->thread_lock_stack && at < top && i < MAX_LOCKS;
         i++, at += sizeof object)
        if (heap_pointer(&vm->heap, at) == object)
            return true;
    return false;
}

/* An owner is a JavaThread or, from JDK 24, its number. One that took the lock before anybody else
 * wanted it is known only by an address in its stack, or by its own list of locked objects. */
static bool owns_monitor(struct hotspot *vm, uint64_t thread, uint64_t monitor)
{
    enum { ANONYMOUS = 1 };
    struct heap *heap = &vm->heap;
    const struct vm_structs *structs = &vm->structs;
    uint64_t owner = heap_pointer(heap, monitor + structs->monitor_owner);
    if (owner == ANONYMOUS) {
        if (is_on_lock_stack(vm, thread, monitor_object(vm, monitor)))
            return true;
        owner = structs->monitor_stack_locker
                    ? heap_pointer(heap, monitor + structs->monitor_stack_locker)
                    : 0;
    }
    uint64_t self =
        structs->thread_owner_id ? heap_pointer(heap, thread + structs->thread_owner_id) : thread;
    return owner &&
           (owner == self || heap_pointer(heap, thread + structs->thread_stack_base) - owner <
                                 heap_pointer(heap, thread + structs->thread_stack_size));
}

bool thread_enters_monitor(struct jvm *jvm, struct runtime_view *view,
                           const struct runtime_thread *thread, struct runtime_thread **owner)
{
    struct hotspot *vm = &jvm->vm;
    uint64_t monitor = heap_pointer(&vm->heap, thread->handle + vm->structs.thread_pending_monitor);
    /* After wait(), it must enter the same monitor again. */
    if (!monitor && !hotspot_has_stale_objects(vm) &&
        status_of(java_thread_of(jvm, thread)) & STATUS_ENTERS_MONITOR)
        monitor = heap_pointer(&vm->heap, thread->handle + vm->structs.thread_waiting_monitor);
    *owner = NULL;
    FOR_EACH_RUNTIME_THREAD(other, view) {
        if (!monitor || *owner)
            break;
        if (other->handle && other != thread && owns_monitor(vm, other->handle, monitor))
            *owner = other;
    }
    return monitor != 0;
}
