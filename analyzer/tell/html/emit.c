#include "tell/html/parts.h"
#include "tell/words/escape.h"

#include <stdarg.h>

void emit(const struct sheet *sheet, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    for (; *format; format++) {
        if (*format != '%')
            fputc(*format, sheet->out);
        else if (*++format == 's')
            fputs(markup(sheet->arena, va_arg(arguments, const char *)), sheet->out);
        else
            fprintf(sheet->out, "%d", va_arg(arguments, int));
    }
    va_end(arguments);
}
