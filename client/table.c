#include "client/table.h"

#include <locale.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <wchar.h>

#include "base/paths.h"
#include "base/text.h"
#include "base/utf8.h"

#define RED    "\033[31m"
#define GREEN  "\033[32m"
#define YELLOW "\033[33m"
#define PLAIN  "\033[0m"

#define COLUMNS_MAX 16
#define CELL_MAX    28 /* terminal columns, for all but the last */
#define LINE_MOST   400
#define GAP         2

static char *plain_text(const struct json *value)
{
    if (json_type(value) != JSON_ARRAY)
        return json_type(value) == JSON_BOOL ? json_text(value) : mem_strdup(json_scalar(value));
    autostrv struct strv items = {0};
    JSON_FOREACH (item, value)
        STRV_ADD(&items, json_scalar(item));
    return strv_join(&items, ",");
}

static char *cell_text(const struct column *column, const struct json *row)
{
    const struct json *value = json_get(row, column->key);
    bool absent = json_type(value) == JSON_NULL;
    autofree char *text = absent           ? NULL
                          : column->format ? column->format(value)
                                           : plain_text(value);
    if (!text || !*text)
        return mem_strdup("-");
    struct buf inert = {0};
    text_add_inert(&inert, text, strlen(text), false);
    return buf_take(&inert);
}

/* How many bytes of `text` fit in `most` terminal columns; *width is how many those take. */
static size_t measure(const char *text, size_t most, size_t *width)
{
    size_t length = strlen(text);
    size_t at = 0;
    for (*width = 0; at < length;) {
        uint32_t c = 0;
        size_t size = utf8_decode(text + at, length - at, &c);
        size_t columns = wcwidth((wchar_t)c) < 0 ? 1 : (size_t)wcwidth((wchar_t)c);
        if (*width + columns > most)
            break;
        *width += columns;
        at += size ? size : 1;
    }
    return at;
}

static const char *colour_of(const char *status)
{
    if (!isatty(STDOUT_FILENO) || paths_variable("NO_COLOR") || text_equal(getenv("TERM"), "dumb"))
        return "";
    return text_equal(status, "success") ? GREEN : text_equal(status, "running") ? YELLOW : RED;
}

static void print_cell(const char *text, const char *colour, size_t room, bool last)
{
    size_t width;
    bool cut = text[measure(text, room, &width)] != '\0';
    size_t length = measure(text, cut ? room - 1 : room, &width);
    printf("%s%.*s%s%s%*s%s", colour, (int)length, text, cut ? "~" : "", *colour ? PLAIN : "",
           last ? 0 : (int)(room - width - cut + GAP), "", last ? "\n" : "");
}

static size_t total_width(const size_t *widths, size_t count)
{
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += widths[i] + (i ? GAP : 0);
    return total;
}

/* Narrows the last column first, and then whichever is widest. */
static void fit_terminal(size_t *widths, size_t count)
{
    struct winsize terminal;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &terminal) < 0 || terminal.ws_col == 0)
        return;
    while (total_width(widths, count) > terminal.ws_col) {
        size_t widest = count - 1;
        for (size_t i = 0; widths[count - 1] <= 16 && i < count; i++)
            widest = widths[i] > widths[widest] ? i : widest;
        if (widths[widest] <= 2)
            return;
        widths[widest]--;
    }
}

void table_print(const struct column *columns, const struct json *rows)
{
    setlocale(LC_CTYPE, "C.UTF-8");
    size_t widths[COLUMNS_MAX] = {0};
    size_t count = 0;
    autostrv struct strv cells = {0};
    for (; count < COLUMNS_MAX && columns[count].heading; count++)
        STRV_ADD(&cells, columns[count].heading);
    JSON_FOREACH (row, rows) {
        for (size_t i = 0; i < count; i++) {
            autofree char *text = cell_text(&columns[i], row);
            STRV_ADD(&cells, text);
        }
    }
    if (count == 0)
        return;
    bool terminal = isatty(STDOUT_FILENO);
    for (size_t i = 0; i < cells.count; i++) {
        size_t width;
        bool is_wide = i % count == count - 1 || columns[i % count].is_wide || !terminal;
        measure(cells.items[i], is_wide ? LINE_MOST : CELL_MAX, &width);
        widths[i % count] = width > widths[i % count] ? width : widths[i % count];
    }
    size_t fitted[COLUMNS_MAX];
    memcpy(fitted, widths, sizeof fitted);
    fit_terminal(fitted, count);
    for (size_t i = 0; i < count; i++)
        widths[i] = columns[i].is_wide ? widths[i] : fitted[i];
    for (size_t i = 0; i < cells.count; i++) {
        bool coloured = i >= count && columns[i % count].is_status;
        print_cell(cells.items[i], coloured ? colour_of(cells.items[i]) : "", widths[i % count],
                   i % count == count - 1);
    }
}

static void print_inert(bool fitted, const char *format, va_list args) PRINTF(2, 0);

static void print_inert(bool fitted, const char *format, va_list args)
{
    autofree char *text = mem_vprintf(format, args);
    autobuf struct buf inert = {0};
    text_add_inert(&inert, text, strlen(text), false);
    size_t room = fitted ? LINE_MOST : inert.length + 1;
    setlocale(LC_CTYPE, "C.UTF-8");
    if (fitted)
        fit_terminal(&room, 1);
    print_cell(buf_text(&inert), "", room, true);
}

void table_print_line(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    print_inert(false, format, args);
    va_end(args);
}

void table_print_row(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    print_inert(true, format, args);
    va_end(args);
}
