#include "capture/runtimes/dotnet/pdb.h"

#include <limits.h>

bool pdb_open(struct metadata *pdb, struct cursor bytes, struct cursor id)
{
    return metadata_open(pdb, bytes) && id.left == GUID_BYTES && pdb->pdb.left >= GUID_BYTES &&
           memcmp(pdb->pdb.at, id.at, GUID_BYTES) == 0;
}

/* A path is stored as a separator and the blobs of the parts between. */
static const char *document_name(const struct metadata *pdb, struct arena *arena, uint32_t document)
{
    struct cursor parts =
        metadata_blob(pdb, metadata_cell(pdb, token_of(TABLE_DOCUMENT, document), DOCUMENT_NAME));
    char separator = (char)cursor_number(&parts, 1), path[PATH_MAX];
    size_t length = 0;
    while (parts.left) {
        struct cursor part = metadata_blob(pdb, metadata_unsigned(&parts));
        if (length + part.left + 1 >= sizeof path)
            return NULL;
        if (part.left)
            memcpy(path + length, part.at, part.left);
        length += part.left;
        if (separator && parts.left)
            path[length++] = separator == '\\' ? '/' : separator; /* built on Windows */
    }
    return length ? arena_printf(arena, "%.*s", (int)length, path) : NULL;
}

struct point {
    uint64_t offset;
    uint32_t document;
    int64_t line; /* 0 before the first that is not hidden */
};

/* Reads what follows a sequence point's offset. False if the compiler has hidden the point. */
static bool read_span(struct cursor *points, struct point *point)
{
    uint32_t lines = metadata_unsigned(points);
    uint32_t columns = metadata_unsigned(points); /* signed at times, but only 0 matters */
    if (!lines && !columns)
        return false;
    point->line += point->line ? (int64_t)metadata_signed(points) : metadata_unsigned(points);
    metadata_unsigned(points); /* the column */
    return true;
}

void pdb_locate(const struct metadata *pdb, struct arena *arena, uint32_t method_token,
                uint32_t il_offset, struct frame *frame)
{
    uint32_t row = token_of(TABLE_METHOD_DEBUG, method_token);
    struct point found = {0}, point = {0};
    point.document = metadata_cell(pdb, row, METHOD_DEBUG_DOCUMENT) & TOKEN_ROW_MASK;
    struct cursor points = metadata_blob(pdb, metadata_cell(pdb, row, METHOD_DEBUG_POINTS));
    metadata_unsigned(&points); /* the signature of the locals */
    if (!point.document)
        point.document = metadata_unsigned(&points);

    for (bool first = true; points.left; first = false) {
        uint32_t step = metadata_unsigned(&points);
        if (!step && !first) {
            point.document = metadata_unsigned(&points);
            continue;
        }
        point.offset += step;
        if (point.offset > il_offset && found.line)
            break;
        if (read_span(&points, &point) && !points.failed)
            found = point;
    }
    if (found.line > 0 && found.line < INT_MAX) {
        frame->file = document_name(pdb, arena, found.document);
        frame->line = (int)found.line;
    }
}
