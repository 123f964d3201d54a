/* libdw's own search by address needs .debug_aranges, which clang does not write, and misses
 * functions inside namespaces and local classes. So units and their functions are indexed here. */
#include "capture/stacks/lines.h"

#include "base/macros.h"
#include "capture/stacks/demangle.h"

#include <dwarf.h>
#include <libiberty/libiberty.h>
#include <limits.h>
#include <stdio.h>
#include <utarray.h>

enum { DEEPEST_NESTING = 256 };

struct range {
    uint64_t start, end;
    Dwarf_Die die;
    size_t unit; /* in `functions`, for a range of a unit */
};

struct lines {
    UT_array units;
    size_t unit_count;
    UT_array *functions; /* of each unit; indexed on first use */
};

static const UT_icd range_icd = {.sz = sizeof(struct range)};

#define FOR_EACH_CHILD(child, parent)                                                    \
    for (Dwarf_Die child, *more = dwarf_child(parent, &(child)) ? NULL : &(child); more; \
         more = dwarf_siblingof(more, more) ? NULL : more)

static void add_ranges(UT_array *ranges, Dwarf_Die *die, size_t unit)
{
    struct range range = {.die = *die, .unit = unit};
    Dwarf_Addr base;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &range.start, &range.end)) > 0;)
        if (range.start > 1 && range.start < range.end) /* else the linker has discarded it */
            utarray_push_back(ranges, &range);
}

static int by_start(const void *left, const void *right)
{
    const struct range *a = left, *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

static void sort_ranges(UT_array *ranges)
{
    if (utarray_len(ranges))
        utarray_sort(ranges, by_start);
}

static int locate(const void *key, const void *element)
{
    uint64_t address = *(const uint64_t *)key;
    const struct range *range = element;
    return (address >= range->end) - (address < range->start);
}

static struct range *find_range(const UT_array *ranges, uint64_t address)
{
    return utarray_len(ranges) ? utarray_find(ranges, &address, locate) : NULL;
}

struct lines *lines_open(Dwarf *dwarf)
{
    struct lines *lines = XCNEW(struct lines);
    utarray_init(&lines->units, &range_icd);
    Dwarf_Die die;
    uint8_t type;
    /* Asking for a unit's split part would make libdw open a path of the host's choice. */
    for (Dwarf_CU *unit = NULL; dwarf_get_units(dwarf, unit, &unit, NULL, &type, &die, NULL) == 0;)
        if (type == DW_UT_compile || type == DW_UT_skeleton)
            add_ranges(&lines->units, &die, lines->unit_count++);
    sort_ranges(&lines->units);
    lines->functions = XCNEWVEC(UT_array, lines->unit_count);
    return lines;
}

void lines_close(struct lines *lines)
{
    if (!lines)
        return;
    FOR_EACH(functions, lines->functions, lines->unit_count)
        utarray_done(functions);
    free(lines->functions);
    utarray_done(&lines->units);
    free(lines);
}

static bool is_named_scope(int tag)
{
    return tag == DW_TAG_namespace || tag == DW_TAG_class_type || tag == DW_TAG_structure_type ||
           tag == DW_TAG_union_type || tag == DW_TAG_subprogram;
}

static void index_functions(UT_array *functions, Dwarf_Die *parent, int depth)
{
    FOR_EACH_CHILD(child, parent)
    {
        int tag = dwarf_tag(&child);
        if (tag == DW_TAG_subprogram)
            add_ranges(functions, &child, 0);
        if (depth < DEEPEST_NESTING && (is_named_scope(tag) || tag == DW_TAG_lexical_block))
            index_functions(functions, &child, depth + 1);
    }
}

static struct range *find_function(struct lines *lines, struct range *unit, uint64_t address)
{
    UT_array *functions = &lines->functions[unit->unit];
    if (!functions->icd.sz) {
        utarray_init(functions, &range_icd);
        index_functions(functions, &unit->die, 0);
        sort_ranges(functions);
    }
    return find_range(functions, address);
}

static bool enter_scope_at(Dwarf_Die *scope, uint64_t address)
{
    FOR_EACH_CHILD(child, scope)
    {
        int tag = dwarf_tag(&child);
        if ((tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block) &&
            dwarf_haspc(&child, address) > 0) {
            *scope = child;
            return true;
        }
    }
    return false;
}

static Dwarf_Die declaration_of(Dwarf_Die die)
{
    enum { MOST_HOPS = 8 };
    Dwarf_Attribute link;
    for (int hop = 0; hop < MOST_HOPS; hop++) {
        Dwarf_Die next;
        if ((!dwarf_attr(&die, DW_AT_abstract_origin, &link) &&
             !dwarf_attr(&die, DW_AT_specification, &link)) ||
            !dwarf_formref_die(&link, &next))
            break;
        die = next;
    }
    return die;
}

static Dwarf_Word number_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number;
    return dwarf_formudata(dwarf_attr(die, name, &attribute), &number) == 0 ? number : 0;
}

/* gcc may split a function and inline the rest back, as a call from its own first line. */
static bool is_split(Dwarf_Die *call, Dwarf_Die *caller)
{
    int first_line;
    return declaration_of(*call).addr == declaration_of(*caller).addr &&
           dwarf_decl_line(call, &first_line) == 0 &&
           number_of(call, DW_AT_call_line) == (Dwarf_Word)first_line;
}

/* The function and the calls inlined into it at `address`, outermost first. */
static size_t find_calls(Dwarf_Die scope, uint64_t address, Dwarf_Die calls[MOST_INLINED])
{
    size_t count = 0;
    calls[count++] = scope;
    while (count < MOST_INLINED && enter_scope_at(&scope, address))
        if (dwarf_tag(&scope) == DW_TAG_inlined_subroutine && !is_split(&scope, &calls[count - 1]))
            calls[count++] = scope;
    return count;
}

/* Entries lie in the order of the tree: `inner` is below the last child that is not after it. */
static bool descend_towards(Dwarf_Die *scope, Dwarf_Die *inner)
{
    Dwarf_Die parent = *scope;
    FOR_EACH_CHILD(child, &parent)
    {
        if (dwarf_dieoffset(&child) > dwarf_dieoffset(inner))
            break;
        *scope = child;
    }
    return scope->addr != parent.addr && scope->addr != inner->addr;
}

/* gcc gives no symbol to an inlined function that is local to its file, such as a lambda. */
static void append_qualified(struct name *name, Dwarf_Die *function)
{
    Dwarf_Die declaration = declaration_of(*function), scope;
    const char *own = dwarf_diename(function);
    if (!own || !dwarf_diecu(&declaration, &scope, NULL, NULL))
        return;
    while (descend_towards(&scope, &declaration)) {
        int tag = dwarf_tag(&scope);
        const char *part = dwarf_diename(&scope);
        if (!part)
            part = tag == DW_TAG_namespace ? "(anonymous namespace)" : "{lambda}";
        if (is_named_scope(tag)) {
            name_append(name, part, strlen(part));
            name_append(name, "::", strlen("::"));
        }
    }
    name_append(name, own, strlen(own));
}

static const char *function_name(struct store *store, Dwarf_Die *function)
{
    Dwarf_Attribute attribute;
    struct name name = {0};
    const char *symbol =
        dwarf_formstring(dwarf_attr_integrate(function, DW_AT_linkage_name, &attribute));
    if (symbol)
        name_append_symbol(&name, symbol);
    else
        append_qualified(&name, function);
    return store_text(store, name.text);
}

/* Takes out "." and "..", as in clang's "/usr/bin/../lib/gcc/../../include". */
static void tidy_absolute_path(char *path)
{
    char *end = path;
    for (const char *step = path; *step;) {
        size_t length = 1 + strcspn(step + 1, "/");
        if (length == strlen("/..") && strncmp(step, "/..", length) == 0)
            end = end > path ? memrchr(path, '/', end - path) : path;
        else if (strncmp(step, "/.", length) != 0)
            end = (char *)memmove(end, step, length) + length;
        step += length;
    }
    *end = '\0';
}

static const char *full_path(struct store *store, Dwarf_Die *unit, const char *file)
{
    if (!file)
        return NULL;
    Dwarf_Attribute attribute;
    const char *home = dwarf_formstring(dwarf_attr(unit, DW_AT_comp_dir, &attribute));
    bool join = *file != '/' && home && *home == '/';
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s%s%s", join ? home : "", join ? "/" : "", file);
    if (*path == '/')
        tidy_absolute_path(path);
    return store_text(store, path);
}

static void place_call(struct store *store, Dwarf_Die *unit, Dwarf_Die *call, struct frame *caller)
{
    Dwarf_Files *files;
    if (!dwarf_hasattr(call, DW_AT_call_file) || dwarf_getsrcfiles(unit, &files, NULL) != 0)
        return;
    caller->file =
        full_path(store, unit, dwarf_filesrc(files, number_of(call, DW_AT_call_file), NULL, NULL));
    caller->line = (int)MIN(number_of(call, DW_AT_call_line), INT_MAX);
}

size_t lines_describe(struct lines *lines, struct store *store, uint64_t address,
                      struct frame frames[MOST_INLINED])
{
    struct range *unit = find_range(&lines->units, address);
    if (!unit)
        return 1;
    Dwarf_Line *line = dwarf_getsrc_die(&unit->die, address);
    if (line && dwarf_lineno(line, &frames->line) == 0)
        frames->file = full_path(store, &unit->die, dwarf_linesrc(line, NULL, NULL));
    const struct range *function = find_function(lines, unit, address);
    if (!function)
        return 1;
    Dwarf_Die calls[MOST_INLINED];
    size_t count = find_calls(function->die, address, calls);
    for (size_t i = 0; i < count; i++) {
        Dwarf_Die *call = &calls[count - 1 - i];
        frames[i].function = function_name(store, call);
        frames[i].inlined = i + 1 < count;
        if (frames[i].inlined)
            place_call(store, &unit->die, call, &frames[i + 1]);
    }
    return count;
}
