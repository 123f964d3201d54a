/* Objects that hold other objects: instances, containers and callables. */
#pragma once

#include "capture/runtimes/python/heap.h"

/* A run of slots in a tuple, list, set or dict. Some may be empty. */
struct py_items {
    uint64_t first;
    size_t count, stride;
};

/* The keys, for a dict. Empty for any other type. */
struct py_items py_items(struct py_heap *heap, py_ref container);
struct py_items py_dict_values(struct py_heap *heap, py_ref dict);
/* Without its deleted entries, which py_items() includes. */
int32_t py_dict_length(struct py_heap *heap, py_ref dict);
py_ref py_item(struct py_heap *heap, struct py_items items, size_t index);
/* The position of a string, or -1. */
int py_find_string(struct py_heap *heap, struct py_items items, const char *ascii);

struct py_attributes {
    struct py_items names, values;
};

/* What an instance's __dict__ would show. */
struct py_attributes py_attributes(struct py_heap *heap, py_ref object);
/* An instance's own attribute, from its __dict__ or its __slots__. */
py_ref py_attribute(struct py_heap *heap, py_ref object, const char *name);

/* The same, by a string object that the interpreter has interned, as it does every name in code. */
py_ref py_attribute_named(struct py_heap *heap, py_ref object, py_ref name);
py_ref py_dict_value_named(struct py_heap *heap, py_ref dict, py_ref name);

py_ref py_dict_value(struct py_heap *heap, py_ref dict, const char *key);

/* False for a number, a text and the like, and for a class. */
bool py_has_parts(struct py_heap *heap, py_ref object);
/* The first of its attributes and items, or what it is bound to or closes over. Returns how many.
 */
size_t py_parts(struct py_heap *heap, py_ref object, py_ref *parts, size_t limit);
/* The name of an attribute that has this value, and matches the pattern; or NULL. */
const char *py_attribute_name(struct py_heap *heap, struct arena *arena, py_ref object,
                              py_ref value, const char *pattern);

/* What a cell holds; any other object is itself. */
py_ref py_unwrap_cell(struct py_heap *heap, py_ref object);
/* The object that a method is bound to, or 0. */
py_ref py_bound_to(struct py_heap *heap, py_ref callable);

py_ref py_function_code(struct py_heap *heap, py_ref function);
bool py_function_is(struct py_heap *heap, py_ref function, const char *qualified_name);
/* A variable that a nested function shares with the one around it. */
py_ref py_closure_variable(struct py_heap *heap, py_ref function, const char *name);
/* The function that a method, a partial or asyncio.to_thread() stands for; else the callable. */
py_ref py_innermost_function(struct py_heap *heap, py_ref callable);

/* The qualified name of that function, or NULL. */
const char *py_callable_name(struct py_heap *heap, struct arena *arena, py_ref callable);

/* Fields of code objects that no version has moved. */
enum {
    PY_CODE_NAMES = 32,
    PY_CODE_HANDLERS = 40,
    PY_CODE_FLAGS = 48,
    PY_CODE_LOCAL_NAMES = 96,
    PY_CODE_FILE = 112,
    PY_CODE_QUALNAME = 128,
    PY_CODE_LINES = 136,
};
