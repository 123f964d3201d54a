#include "capture/runtimes/jvm/threads.h"

#include "base/hash.h"

/* Of a java.lang.Thread, as JVMTI specifies them. */
enum { STATUS_RUNNABLE = 0x4, STATUS_ENTERS_MONITOR = 0x400 };

enum { ANONYMOUS_OWNER = 1 }; /* of a monitor */

static struct runtime_thread *thread_at(struct hotspot *vm, struct runtime_view *view,
                                        uint64_t address)
{
    uint64_t os_thread = address ? heap_pointer(&vm->heap, address + vm->structs.thread_os) : 0;
    return view_thread(
        view, (pid_t)heap_number(&vm->heap, os_thread + vm->structs.os_thread_id, sizeof(pid_t)));
}

/* JDK 19 moved a platform thread's fields into an object of their own. */
static struct object thread_fields(struct object thread)
{
    struct object holder = object_get(thread, "holder");
    return object_is(holder, "java/lang/Thread$FieldHolder") ? holder : thread;
}

struct object thread_task(struct object thread)
{
    struct object fields = thread_fields(thread);
    return object_get(fields, fields.address == thread.address ? "target" : "task");
}

static struct thread *virtual_thread(struct jvm *jvm, uint64_t id)
{
    const struct java_thread *java = id_table_find(&jvm->virtual_threads, id);
    return java ? java->thread : NULL;
}

struct thread *thread_of_object(struct jvm *jvm, struct runtime_view *view, struct object thread)
{
    if (object_is(thread, "java/lang/VirtualThread")) {
        struct object carrier = object_get(thread, "carrierThread");
        if (!carrier.type)
            return virtual_thread(jvm, object_number(thread, "tid"));
        thread = carrier;
    }
    const struct runtime_thread *facts = thread_at(&jvm->vm, view, object_number(thread, "eetop"));
    return facts ? facts->thread : NULL;
}

struct java_thread *java_thread_of(struct jvm *jvm, const struct thread *thread)
{
    return thread->kind == THREAD_VIRTUAL ? id_table_find(&jvm->virtual_threads, thread->id)
                                          : id_table_find(&jvm->threads, thread->tid);
}

const struct java_frames *java_thread_frames(struct jvm *jvm, struct java_thread *java)
{
    const struct kernel_state *kernel = &java->thread->kernel;
    if (java->frames.count && (!java->facts || (java->walked_at_wakeups == kernel->wakeups &&
                                                kernel->state == RUN_WAITING)))
        return &java->frames;
    if (java->facts && !frames_walk(&jvm->vm, java->facts->handle, &java->frames))
        return NULL;
    if (object_is(java->current, "java/lang/VirtualThread"))
        frames_add_saved(&jvm->vm, java->current, &java->frames);
    java->walked_in_task = java->task;
    java->walked_at_wakeups = kernel->state == RUN_WAITING ? kernel->wakeups : 0;
    return java->frames.count ? &java->frames : NULL;
}

static uint64_t state_of(struct hotspot *vm, const struct java_thread *java)
{
    return heap_number(&vm->heap, java->facts->handle + vm->structs.thread_state, sizeof(int));
}

/* Of its last Java frame; 0 if it has none, or is running Java code. */
static uint64_t last_sp_of(struct hotspot *vm, const struct java_thread *java)
{
    return heap_pointer(&vm->heap,
                        java->facts->handle + vm->structs.thread_anchor + vm->structs.anchor_sp);
}

static int64_t status_of(const struct java_thread *java)
{
    return object_number(thread_fields(java->object), "threadStatus");
}

/* The JVM keeps no note of it, but the class is in the frames of the JVM's own code. */
const struct type *thread_awaited_class(struct jvm *jvm, struct runtime_view *view,
                                        const struct java_thread *java, struct thread **initialiser)
{
    enum { MAX_SCANNED_BYTES = 16 * 1024 };
    struct hotspot *vm = &jvm->vm;
    struct heap *heap = &vm->heap;
    const struct vm_structs *structs = &vm->structs;
    if (!java->facts || !(status_of(java) & STATUS_RUNNABLE))
        return NULL;
    uint64_t start = java->thread->kernel.sp, end = last_sp_of(vm, java);
    if (end - start > MAX_SCANNED_BYTES || state_of(vm, java) != structs->state_blocked)
        return NULL;
    for (uint64_t at = start & -sizeof(uint64_t); at < end; at += sizeof(uint64_t)) {
        uint64_t class = heap_pointer(heap, at);
        if (class % sizeof(uint64_t) || heap_number(heap, class + structs->class_init_state, 1) !=
                                            structs->class_being_initialised)
            continue;
        const struct runtime_thread *owner =
            thread_at(vm, view, heap_pointer(heap, class + structs->class_init_thread));
        if (owner && owner != java->facts && heap_type(heap, class)) {
            *initialiser = owner->thread;
            return heap_type(heap, class);
        }
    }
    return NULL;
}

/* A runnable thread that the kernel has put to sleep inside the JVM waits for the collector, unless
 * it waits for a class. */
static bool is_runnable(struct jvm *jvm, struct runtime_view *view, const struct java_thread *java)
{
    struct thread *initialiser;
    return state_of(&jvm->vm, java) != jvm->vm.structs.state_in_native &&
           java->thread->wait.kind != WAIT_NONE && status_of(java) & STATUS_RUNNABLE &&
           !(java->facts->role == ROLE_PROGRAM &&
             thread_awaited_class(jvm, view, java, &initialiser));
}

/* The JDK's own threads are known by the code that they were started with. Those that the JVM makes
 * have none, as have the main thread and native threads that have attached themselves. */
static enum thread_role role_of(struct hotspot *vm, const struct java_thread *java,
                                struct object task)
{
    const struct type *code = task.type ?: java->object.type;
    if (!code ||
        matches(code->name, "@(java/lang/@(ref/|VirtualThread$$Lambda)|jdk/@(internal/ref|jfr)/)*"))
        return ROLE_SERVICE;
    if (strcmp(code->name, "java/lang/Thread") != 0 || last_sp_of(vm, java))
        return ROLE_PROGRAM;
    struct object group = object_get(thread_fields(java->object), "group");
    uint64_t state = state_of(vm, java);
    if (!object_get(group, "parent").type || state == vm->structs.state_blocked)
        return ROLE_SERVICE;
    return state == vm->structs.state_in_native ? ROLE_NATIVE : ROLE_PROGRAM;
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

bool java_threads_have_started(struct hotspot *vm)
{
    uint64_t list = heap_pointer(&vm->heap, vm->structs.thread_list);
    uint64_t first = next_thread(vm, list, 0, 0);
    return first && next_thread(vm, list, 1, first);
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
    java->thread = thread->thread;
    java->facts = thread;
    if (java->epoch != view->heap_epoch && java->current.address != java->object.address)
        java->walked_at_wakeups = 0; /* some of its frames are in the heap */
    java->epoch = view->heap_epoch;

    struct object task = thread_task(java->object);
    thread->entry = hash_number(hash_number((uintptr_t)java->object.type, (uintptr_t)task.type),
                                object_get(task, "this$0").address);
    thread->role = role_of(vm, java, task);
    thread->is_runnable = is_runnable(jvm, view, java);
    thread->polls_for_lock = thread->thread->wait.expires && thread_entered_monitor(jvm, java);
}

void java_thread_release(void *entry)
{
    free(((struct java_thread *)entry)->frames.frames);
}

void java_threads_forget(struct jvm *jvm)
{
    id_table_clear(&jvm->threads, java_thread_release);
    id_table_clear(&jvm->virtual_threads, java_thread_release);
    id_table_clear(&jvm->claims, NULL);
}

/* Keeps only what tells whether they get on. */
static void forget_last_look(struct jvm *jvm)
{
    jvm->waiters = NULL;
    id_table_clear(&jvm->claims, NULL);
    ID_TABLE_FOR_EACH(struct java_thread, java, &jvm->virtual_threads) {
        if (!java->thread)
            break;
        java_thread_release(java);
        *java = (struct java_thread){
            .epoch = java->epoch, .variables = java->variables, .steps = java->steps};
    }
}

bool java_threads_read(struct jvm *jvm, struct runtime_view *view)
{
    struct hotspot *vm = &jvm->vm;
    uint64_t list = heap_pointer(&vm->heap, vm->structs.thread_list), address = 0;
    bool any = false;
    forget_last_look(jvm);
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
    id_table_sweep(&jvm->threads, java_thread_release);
    return any;
}

struct claim {
    struct id_table *claims;
    struct thread *thread;
};

static void add_claim(void *context, struct object object)
{
    const struct claim *claim = context;
    *ID_TABLE_GET(claim->claims, object.address, struct thread *) = claim->thread;
}

struct thread *virtual_thread_claiming(struct jvm *jvm, uint64_t object)
{
    if (!id_table_count(&jvm->claims)) {
        ID_TABLE_GET(&jvm->claims, 0, struct thread *); /* so that the table is not empty again */
        ID_TABLE_FOR_EACH(struct java_thread, java, &jvm->virtual_threads) {
            if (!java->thread)
                break;
            struct claim claim = {&jvm->claims, java->thread};
            struct java_frame locks = frames_saved_locks(&jvm->vm, java->object);
            if (jvm->vm.structs.thread_owner_id)
                frame_each_object(&jvm->vm, &locks, add_claim, &claim);
            add_claim(&claim, object_get(object_get(java->object, "termination"), "sync"));
        }
    }
    struct thread **thread = object ? id_table_find(&jvm->claims, object) : NULL;
    return thread ? *thread : NULL;
}

struct object monitor_object(struct hotspot *vm, uint64_t monitor)
{
    enum { FIRST_JDK_WITH_HANDLES = 16 };
    uint64_t object = monitor ? heap_pointer(&vm->heap, monitor + vm->structs.monitor_object) : 0;
    return object_at(&vm->heap,
                     vm->version >= FIRST_JDK_WITH_HANDLES ? hotspot_handle(vm, object) : object);
}

static uint64_t waited_monitor(struct hotspot *vm, const struct java_thread *java)
{
    return java->facts
               ? heap_pointer(&vm->heap, java->facts->handle + vm->structs.thread_waiting_monitor)
               : java->monitor;
}

struct object thread_awaited_monitor(struct jvm *jvm, const struct java_thread *java)
{
    return monitor_object(&jvm->vm, waited_monitor(&jvm->vm, java));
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
        if (hotspot_variable(vm, heap_pointer(&vm->heap, at)).address == object)
            return true;
    return false;
}

/* An owner is a JavaThread or, from JDK 24, its number. One that took the lock before anybody else
 * wanted it is known only by an address in its stack, or by its own list of locked objects. */
static bool owns_monitor(struct hotspot *vm, uint64_t thread, uint64_t monitor)
{
    struct heap *heap = &vm->heap;
    const struct vm_structs *structs = &vm->structs;
    uint64_t owner = heap_pointer(heap, monitor + structs->monitor_owner);
    if (owner == ANONYMOUS_OWNER) {
        if (is_on_lock_stack(vm, thread, monitor_object(vm, monitor).address))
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

uint64_t thread_entered_monitor(struct jvm *jvm, const struct java_thread *java)
{
    struct hotspot *vm = &jvm->vm;
    if (!java->facts)
        return java->enters_monitor ? java->monitor : 0;
    /* After wait(), it must enter the same monitor again. */
    return heap_pointer(&vm->heap, java->facts->handle + vm->structs.thread_pending_monitor)
               ?: status_of(java) & STATUS_ENTERS_MONITOR ? waited_monitor(vm, java)
                                                          : 0;
}

struct thread *monitor_owner(struct jvm *jvm, uint64_t monitor, const struct java_thread *waiter)
{
    struct hotspot *vm = &jvm->vm;
    ID_TABLE_FOR_EACH(struct java_thread, other, &jvm->threads)
        if (other != waiter && owns_monitor(vm, other->facts->handle, monitor))
            return other->thread;
    uint64_t owner = heap_pointer(&vm->heap, monitor + vm->structs.monitor_owner);
    struct thread *thread = owner == ANONYMOUS_OWNER
                                ? virtual_thread_claiming(jvm, monitor_object(vm, monitor).address)
                                : virtual_thread(jvm, owner);
    return thread == waiter->thread ? NULL : thread;
}
