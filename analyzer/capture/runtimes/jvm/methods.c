#include "capture/runtimes/jvm/methods.h"

#include "base/macros.h"
#include "capture/stacks/ownership.h"

enum { MAX_LINE_TABLE_BYTES = 1 << 16, HAS_LINE_TABLE = 1 };

const char *java_dotted(struct arena *arena, const char *name)
{
    char *copy = arena_strdup(arena, name);
    for (char *slash = copy; (slash = strchr(slash, '/'));)
        *slash = '.';
    return copy;
}

/* Before JDK 25 it is a field that the JVM adds to java.lang.Class, and that has no name. */
static struct object protection_domain(struct object mirror)
{
    enum { FIELD_BYTES_OF_A_CLASS = 192 };
    uint8_t step = mirror.heap->reference_size;
    uint64_t end = 0;
    for (const struct field *field = mirror.type ? mirror.type->fields : NULL;
         field && field < mirror.type->fields + mirror.type->field_count; field++)
        end = field->is_static ? end : MAX(end, field->offset);
    end = MIN(end + 4ull * sizeof(uint64_t), FIELD_BYTES_OF_A_CLASS);
    for (uint64_t offset = sizeof(uint64_t); mirror.type && offset <= end; offset += step) {
        struct object found = object_behind(mirror.heap, mirror.address + offset);
        if (object_is(found, "java/security/ProtectionDomain"))
            return found;
    }
    return object_at(mirror.heap, 0);
}

static void find_origin(struct hotspot *vm, struct java_class *class)
{
    struct arena *arena = &vm->heap.arena;
    struct object mirror = hotspot_mirror(vm, class->type);
    struct object url = object_get(object_get(protection_domain(mirror), "codesource"), "location");
    class->is_of_jdk = matches(class->name, "@(java|jdk|sun).*") ||
                       matches(hotspot_text(vm, arena, object_get(url, "protocol")), "jrt") ||
                       (mirror.type && !object_get(mirror, "classLoader").type);
    class->origin = hotspot_text(vm, arena,
                                 class->is_of_jdk ? object_get(object_get(mirror, "module"), "name")
                                                  : object_get(url, "path"));
}

struct java_class *java_class_of(struct hotspot *vm, const struct type *type)
{
    struct heap *heap = &vm->heap;
    const struct vm_structs *structs = &vm->structs;
    struct java_class *class = ID_TABLE_GET(&vm->classes, type->address, struct java_class);
    if (class->type)
        return class;
    uint64_t constants = heap_pointer(heap, type->address + structs->class_constants);
    uint16_t file =
        heap_number(heap,
                    structs->class_source_file ? type->address + structs->class_source_file
                                               : constants + structs->constants_source_file,
                    sizeof file);
    *class = (struct java_class){
        .type = type,
        .name = java_dotted(&heap->arena, type->name),
        .file =
            file ? hotspot_symbol(vm, &heap->arena, hotspot_constant(vm, constants, file)) : NULL,
        .is_lambda = matches(type->name, "@(*$$Lambda*|java/lang/invoke/@(LambdaForm$*|*$Holder))"),
    };
    find_origin(vm, class);
    return class;
}

/* A loader lists its classes from the newest back, and the first that it loaded is the main one. */
static const char *first_loaded(struct hotspot *vm, const struct type *type)
{
    enum { MAX_CLASSES = 200000 };
    struct heap *heap = &vm->heap;
    uint64_t address = type->address, next;
    for (int i = 0; vm->structs.class_next_loaded && i < MAX_CLASSES &&
                    (next = heap_pointer(heap, address + vm->structs.class_next_loaded));
         i++)
        address = next;
    const struct type *first = vm->structs.class_next_loaded ? heap_type(heap, address) : NULL;
    return first ? java_dotted(&heap->arena, first->name) : "";
}

static const char *main_class(struct hotspot *vm, const struct type *type)
{
    enum { MAX_NAME_BYTES = 512 };
    struct heap *heap = &vm->heap;
    uint64_t loader = heap_pointer(heap, type->address + vm->structs.class_loader);
    const char **name = ID_TABLE_GET(&vm->main_classes, loader, const char *);
    char command[MAX_NAME_BYTES] = "";
    if (!*name) {
        target_read_text(heap->target, heap_pointer(heap, vm->structs.command), command,
                         sizeof command);
        command[strcspn(command, " ")] = '\0';
        *name = matches(command, "*.[jw]ar") ? first_loaded(vm, type)
                                             : arena_strdup(&heap->arena, basename(command));
    }
    return **name ? *name : NULL;
}

static int32_t next_signed(struct cursor *stream, bool avoids_zero)
{
    uint32_t number = hotspot_next_number(stream, avoids_zero);
    return (int32_t)(number >> 1) ^ -(int32_t)(number & 1);
}

/* Each entry is a byte with both steps in it, or an escape and two numbers. False at the end. */
static bool next_line(struct cursor *table, bool avoids_zero, uint32_t *index, uint32_t *line)
{
    enum { ESCAPE = 0xff, LINE_BITS = 3 };
    uint8_t byte = cursor_number(table, 1);
    *index += byte == ESCAPE ? next_signed(table, avoids_zero) : byte >> LINE_BITS;
    *line += byte == ESCAPE ? next_signed(table, avoids_zero) : byte % (1 << LINE_BITS);
    return byte && !table->failed;
}

int java_line(struct cursor lines, int index, bool avoids_zero)
{
    uint32_t start = 0, line = 0, best_start = 0, best_line = 0;
    while (next_line(&lines, avoids_zero, &start, &line)) {
        if (start <= (uint32_t)MAX(index, 0) && start >= best_start) {
            best_start = start;
            best_line = line;
        }
    }
    return MAX((int32_t)best_line, 0);
}

/* The table follows the bytecodes, and its length is not kept. */
static struct cursor read_lines(struct hotspot *vm, const struct java_method *method)
{
    enum { MAX_BYTES_FOR_A_BYTECODE = 11 };
    struct heap *heap = &vm->heap;
    if (!(heap_number(heap, method->body + vm->structs.body_flags, 1) & HAS_LINE_TABLE))
        return cursor_of(NULL, 0);
    uint8_t bytes[MAX_LINE_TABLE_BYTES];
    size_t size = MIN(sizeof bytes, method->code_size + 2u * MAX_BYTES_FOR_A_BYTECODE);
    for (size_t i = 0; i < size; i++)
        bytes[i] = heap_number(heap, method->code + method->code_size + i, 1);
    return cursor_of(memcpy(arena_alloc(&heap->arena, size, 1), bytes, size), size);
}

const struct java_method *java_method_at(struct hotspot *vm, uint64_t address)
{
    struct heap *heap = &vm->heap;
    const struct vm_structs *structs = &vm->structs;
    uint64_t body = heap_pointer(heap, address + structs->method_body);
    const struct java_method **known = id_table_find(&vm->methods, address);
    if (known && (*known)->body == body)
        return *known;

    heap_refresh(heap);
    body = heap_pointer(heap, address + structs->method_body);
    uint64_t constants = heap_pointer(heap, body + structs->body_constants);
    const struct type *type =
        heap_type(heap, heap_pointer(heap, constants + structs->constants_holder));
    uint16_t name_index = heap_number(heap, body + structs->body_name, sizeof name_index);
    const char *name =
        type ? hotspot_symbol(vm, &heap->arena, hotspot_constant(vm, constants, name_index)) : NULL;
    if (!name)
        return NULL;
    const struct java_class *holder = java_class_of(vm, type);
    struct java_method *method = ARENA_NEW(&heap->arena, struct java_method);
    *method = (struct java_method){
        .body = body,
        .constants = constants,
        .holder = holder,
        .name = name,
        .function = arena_printf(&heap->arena, "%s.%s", holder->name, name),
        .code = body + structs->body_size,
        .code_size = heap_number(heap, body + structs->body_code_size, sizeof(uint16_t)),
        .local_count = heap_number(heap, body + structs->body_locals, sizeof(uint16_t)),
    };
    method->lines = read_lines(vm, method);
    method->is_library = is_library_origin(&(struct code_origin){
        .path = holder->origin,
        .function = method->function,
        .declared = holder->is_of_jdk || holder->is_lambda ? ORIGIN_DEPENDENCY : ORIGIN_UNDECLARED,
        .main_class = holder->is_of_jdk ? NULL : main_class(vm, type),
    });
    return *ID_TABLE_GET(&vm->methods, address, const struct java_method *) = method;
}
