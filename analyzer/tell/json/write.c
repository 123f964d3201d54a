#include "tell/json/write.h"

#include "base/macros.h"
#include "tell/fingerprint.h"
#include "tell/json.h"
#include "tell/json/schema.h"
#include "tell/scratch.h"
#include "tell/words/blame.h"
#include "tell/words/escape.h"
#include "tell/words/fix.h"
#include "tell/words/sentences.h"

#include <inttypes.h>
#include <libiberty/libiberty.h>
#include <math.h>
#include <string.h>

static json_t *write_value(struct arena *arena, const struct shape *shape, const void *value);

static json_t *write_text(struct arena *arena, const char *bytes)
{
    if (!bytes)
        return json_null();
    const char *text = to_unicode(arena, bytes);
    json_t *string = json_string(text);
    obstack_free(&arena->blocks, (void *)text);
    return string;
}

static bool is_unset(const struct shape *shape, const void *value)
{
    switch (shape->type) {
    case SHAPE_FLAG:
        return !*(const bool *)value;
    case SHAPE_INT:
    case SHAPE_ENUM:
        return !*(const int *)value;
    case SHAPE_LONG:
    case SHAPE_HEX:
        return !*(const uint64_t *)value;
    case SHAPE_MEASURE:
        return *(const int64_t *)value < 0;
    case SHAPE_REAL:
        return !isfinite(*(const double *)value) || *(const double *)value < 0;
    case SHAPE_OBJECT:
        for (const struct json_field *field = shape->fields; field->key; field++)
            if (!is_unset(field->shape, (const char *)value + field->at))
                return false;
        return true;
    case SHAPE_ARRAY:
        return !*array_count(shape, value);
    default:
        return !*(void *const *)value;
    }
}

static json_t *write_object(struct arena *arena, const struct shape *shape, const char *value)
{
    json_t *object = json_object();
    for (const struct json_field *field = shape->fields; field->key; field++)
        if (field->presence != PRESENT_IF_SET || !is_unset(field->shape, value + field->at))
            json_object_set_new_nocheck(object, field->key,
                                        write_value(arena, field->shape, value + field->at));
    return object;
}

static json_t *write_array(struct arena *arena, const struct shape *item, const char *items,
                           size_t count)
{
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(array, write_value(arena, item, items + i * item->size));
    return array;
}

static json_t *write_list(struct arena *arena, const struct shape *item, const void *node)
{
    json_t *array = json_array();
    for (; node; node = *list_link(node, item->next_at))
        json_array_append_new(array, write_value(arena, item, node));
    return array;
}

static json_t *write_pointer(struct arena *arena, const struct shape *shape, const void *value)
{
    const void *target = *(void *const *)value;
    switch (shape->type) {
    case SHAPE_TEXT:
        return write_text(arena, target);
    case SHAPE_ARRAY:
        return write_array(arena, shape->item, target, *array_count(shape, value));
    case SHAPE_LIST:
        return write_list(arena, shape->item, target);
    case SHAPE_TAIL:
        return write_list(arena, shape->item, *list_link(target, shape->item->next_at));
    default:
        return target ? write_value(arena, shape->item, target) : json_null();
    }
}

static json_t *write_value(struct arena *arena, const struct shape *shape, const void *value)
{
    switch (shape->type) {
    case SHAPE_FLAG:
        return json_boolean(*(const bool *)value);
    /* A host's counter may hold anything, and what is written must be readable. */
    case SHAPE_INT:
        return json_integer(MAX(*(const int *)value, 0));
    case SHAPE_LONG:
        return json_integer(MAX(*(const int64_t *)value, 0));
    case SHAPE_MEASURE:
        return is_unset(shape, value) ? json_null() : json_integer(*(const int64_t *)value);
    case SHAPE_REAL:
        return is_unset(shape, value) ? json_null() : json_real(*(const double *)value);
    case SHAPE_HEX:
        return json_sprintf("0x%" PRIx64, *(const uint64_t *)value);
    case SHAPE_ENUM:
        return json_string(shape->names[*(const int *)value]);
    case SHAPE_OBJECT:
        return write_object(arena, shape, value);
    default:
        return write_pointer(arena, shape, value);
    }
}

json_t *write_shape(struct arena *arena, const struct shape *shape, const void *value)
{
    return write_value(arena, shape, value);
}

/* `opening` has what scripts look for first. It follows from the rest, so no reader needs it. */
static json_t *write_line(struct arena *arena, json_t *opening, const struct shape *shape,
                          const void *value)
{
    json_object_update_new(opening, write_value(arena, shape, value));
    return opening;
}

json_t *json_of_finding(const struct finding *finding)
{
    SCRATCH(arena);
    const struct frame *culprit = finding_culprit(finding);
    json_t *opening =
        json_pack("{si sn sn sn ss sb ss so ss}", "schema", JSON_SCHEMA, "kind", "pid", "program",
                  "fingerprint", fingerprint_of(finding).text, "proven", !finding->inferred_from,
                  "headline", say_headline(arena, finding), "culprit",
                  culprit ? write_value(arena, &frame_shape, culprit) : json_null(), "fix",
                  say_fix(arena, finding));
    return write_line(arena, opening, &finding_shape, finding);
}

json_t *json_of_recovery(const struct recovery *recovery)
{
    SCRATCH(arena);
    json_t *opening =
        json_pack("{si ss si ss}", "schema", JSON_SCHEMA, "kind", "recovery", "pid",
                  recovery->finding->pid, "fingerprint", fingerprint_of(recovery->finding).text);
    return write_line(arena, opening, &recovery_shape, recovery);
}

json_t *json_of_overview(const struct overview *overview)
{
    SCRATCH(arena);
    return write_line(arena, json_pack("{si ss}", "schema", JSON_SCHEMA, "kind", "overview"),
                      &overview_shape, overview);
}

json_t *json_of_summary(const struct summary *summary)
{
    SCRATCH(arena);
    return write_line(arena, json_pack("{si ss}", "schema", JSON_SCHEMA, "kind", "summary"),
                      &summary_shape, summary);
}

char *json_take_line(json_t *object)
{
    SCOPED_FREE char *text = json_dumps(object, JSON_REAL_PRECISION(6));
    json_decref(object);
    if (!text)
        xmalloc_failed(0);
    return concat(text, "\n", NULL);
}
