#include "daemon/run/terminal.h"

#include <string.h>

#define ESC           '\033'
#define HELD          ((size_t)16 << 10)
#define WORK_MAX      ((size_t)1 << 27)
#define PARAMETER_MAX 500
#define TAB_WIDTH     8

static bool starts_character(char byte)
{
    return (byte & 0xC0) != 0x80;
}

static size_t column_after(size_t column, const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++)
        column += text[i] == '\t' ? TAB_WIDTH - column % TAB_WIDTH : starts_character(text[i]);
    return column;
}

/* The offset that is `*count` characters after `at`, or the end of the line. It takes the
 * characters that it passed off `*count`. */
static size_t advance(const struct buf *text, size_t at, size_t *count)
{
    const char *bytes = buf_text(text);
    for (; at < text->length && bytes[at] != '\n' && (*count || !starts_character(bytes[at])); at++)
        *count -= starts_character(bytes[at]);
    return at;
}

static size_t line_start(const struct buf *text, size_t at)
{
    const char *newline = memrchr(buf_text(text), '\n', at);
    return newline ? (size_t)(newline - buf_text(text)) + 1 : 0;
}

static size_t line_end(const struct terminal *terminal)
{
    const char *text = buf_text(&terminal->text);
    const char *end = memchr(text + terminal->line, '\n', terminal->text.length - terminal->line);
    return end ? (size_t)(end - text) : terminal->text.length;
}

static size_t line_width(const struct terminal *terminal)
{
    return column_after(0, buf_text(&terminal->text) + terminal->line,
                        line_end(terminal) - terminal->line);
}

/* Makes `line` and `column` valid, ahead of a move or a change. */
static void locate_cursor(struct terminal *terminal)
{
    const struct buf *text = &terminal->text;
    if (!terminal->moved) {
        terminal->line = line_start(text, text->length);
        terminal->column = line_width(terminal);
    }
    terminal->moved = true;
    terminal->work += text->length - terminal->line;
}

static void replace(struct buf *text, size_t start, size_t end, size_t spaces, const char *data,
                    size_t length)
{
    autobuf struct buf rest = {0};
    buf_add(&rest, buf_text(text) + end, text->length - end);
    buf_truncate(text, start);
    while (spaces--)
        buf_add_char(text, ' ');
    buf_add(text, data, length);
    buf_add(text, buf_text(&rest), rest.length);
}

/* Makes each character of the cursor's line one column wide, ahead of a change inside the line. */
static void expand_tabs(struct terminal *terminal)
{
    const char *text = buf_text(&terminal->text);
    size_t end = line_end(terminal);
    if (!memchr(text + terminal->line, '\t', end - terminal->line))
        return;
    autobuf struct buf line = {0};
    for (size_t at = terminal->line, column = 0; at < end; at++) {
        size_t next = column_after(column, text + at, 1);
        if (text[at] == '\t')
            buf_printf(&line, "%*s", (int)(next - column), "");
        else
            buf_add_char(&line, text[at]);
        column = next;
    }
    replace(&terminal->text, terminal->line, end, 0, buf_text(&line), line.length);
}

/* Returns how many bytes it used. Inside a line, a tab moves the cursor and erases nothing. */
static size_t overwrite(struct terminal *terminal, const char *data, size_t length)
{
    locate_cursor(terminal);
    struct buf *text = &terminal->text;
    size_t column = terminal->column;
    size_t width = line_width(terminal);
    if (column >= width) {
        replace(text, line_end(terminal), line_end(terminal), column - width, data, length);
    } else if (*data == '\t') {
        length = 1;
    } else {
        const char *tab = memchr(data, '\t', length);
        length = tab ? (size_t)(tab - data) : length;
        expand_tabs(terminal);
        size_t count = column_after(0, data, length);
        size_t start = advance(text, terminal->line, &column);
        replace(text, start, advance(text, start, &count), 0, data, length);
    }
    terminal->column = column_after(terminal->column, data, length);
    return length;
}

/* Erases from a column of the cursor's line to the end of that line, or of all the text. */
static void erase(struct terminal *terminal, size_t column, bool all_below)
{
    if (column < line_width(terminal))
        expand_tabs(terminal);
    size_t end = all_below ? terminal->text.length : line_end(terminal);
    replace(&terminal->text, advance(&terminal->text, terminal->line, &column), end, 0, "", 0);
}

static void move_up(struct terminal *terminal, size_t count)
{
    terminal->moved_up = true;
    while (count-- && terminal->line)
        terminal->line = line_start(&terminal->text, terminal->line - 1);
    terminal->work += terminal->text.length - terminal->line;
}

static void move_down(struct terminal *terminal, size_t count)
{
    while (count-- && line_end(terminal) < terminal->text.length)
        terminal->line = line_end(terminal) + 1;
}

static void move_left(struct terminal *terminal, size_t count)
{
    terminal->column -= count < terminal->column ? count : terminal->column;
}

static void new_line(struct terminal *terminal)
{
    if (line_end(terminal) == terminal->text.length)
        buf_add_char(&terminal->text, '\n');
    move_down(terminal, 1);
    terminal->column = 0;
    terminal->moved = terminal->line < terminal->text.length;
}

/* Carries out an ECMA-48 control sequence. Those that are not listed, such as colours, do nothing.
 */
static void perform(struct terminal *terminal, char final)
{
    size_t count = terminal->parameter ? terminal->parameter : 1;
    if (!strchr("ABCDEFGJK", final))
        return;
    locate_cursor(terminal);
    if (final == 'A' || final == 'F')
        move_up(terminal, count);
    else if (final == 'B' || final == 'E')
        move_down(terminal, count);
    else if (final == 'C' && terminal->column < PARAMETER_MAX)
        terminal->column += count;
    else if (final == 'D')
        move_left(terminal, count);
    else if (final == 'G')
        terminal->column = count - 1;
    else if (final == 'J' && !terminal->parameter)
        erase(terminal, terminal->column, true);
    else if (final == 'K')
        erase(terminal, terminal->parameter ? 0 : terminal->column, false);
    if (final == 'E' || final == 'F')
        terminal->column = 0;
}

/* These three return how many bytes they used. With 0, they have changed the state. */

static size_t take_escaped(struct terminal *terminal, char byte)
{
    bool is_printable = byte >= ' ' && byte <= '~';
    if (terminal->state == TERMINAL_STRING) {
        if (byte == '\a' || byte == ESC || byte == '\n')
            terminal->state = TERMINAL_TEXT;
        return byte != ESC && byte != '\n';
    }
    if (!is_printable) {
        terminal->state = TERMINAL_TEXT;
    } else if (terminal->state == TERMINAL_ESCAPE) {
        terminal->parameter = 0;
        terminal->state = byte == '['            ? TERMINAL_SEQUENCE
                          : strchr("]P_^", byte) ? TERMINAL_STRING
                          : byte < '0'           ? TERMINAL_ESCAPE
                                                 : TERMINAL_TEXT;
    } else if (byte >= '@') {
        terminal->state = TERMINAL_TEXT;
        perform(terminal, byte);
    } else if (byte >= '0' && byte <= '9') {
        size_t value = terminal->parameter * 10 + (size_t)(byte - '0');
        terminal->parameter = value < PARAMETER_MAX ? value : PARAMETER_MAX;
    }
    return is_printable;
}

static size_t take_after_return(struct terminal *terminal, char byte)
{
    terminal->state = TERMINAL_TEXT;
    if (byte == '\n' && !terminal->moved) {
        buf_add_text(&terminal->text, terminal->is_tty ? "\n" : "\r\n");
        return 1;
    }
    locate_cursor(terminal);
    terminal->column = 0;
    return 0;
}

static size_t take_text(struct terminal *terminal, const char *data, size_t length)
{
    size_t plain = 0;
    while (plain < length && data[plain] != '\r' && data[plain] != '\b' && data[plain] != ESC &&
           (data[plain] != '\n' || !terminal->moved) && (data[plain] != '\a' || !terminal->is_tty))
        plain++;
    if (plain && terminal->moved) {
        plain = overwrite(terminal, data, plain);
    } else if (plain) {
        buf_add(&terminal->text, data, plain);
    } else if (*data == '\n') {
        new_line(terminal);
    } else if (*data == '\b') {
        locate_cursor(terminal);
        move_left(terminal, 1);
    } else if (*data != '\a') {
        terminal->state = *data == ESC ? TERMINAL_ESCAPE : TERMINAL_RETURN;
    }
    return plain ? plain : 1;
}

bool terminal_is_plain(const char *data, size_t length)
{
    return !memchr(data, '\r', length) && !memchr(data, '\b', length) && !memchr(data, ESC, length);
}

void terminal_write(struct terminal *terminal, const char *data, size_t length)
{
    size_t at = 0;
    while (at < length && terminal->work < WORK_MAX) {
        if (terminal->state == TERMINAL_TEXT)
            at += take_text(terminal, data + at, length - at);
        else if (terminal->state == TERMINAL_RETURN)
            at += take_after_return(terminal, data[at]);
        else
            at += take_escaped(terminal, data[at]);
    }
    buf_add(&terminal->text, data + at, length - at);
}

size_t terminal_releasable(const struct terminal *terminal, enum terminal_release what)
{
    const struct buf *text = &terminal->text;
    if (what == TERMINAL_ALL)
        return text->length;
    if (what == TERMINAL_OLD || terminal->moved_up)
        return text->length > 2 * HELD ? text->length - HELD : 0;
    if (terminal->moved || terminal->state == TERMINAL_RETURN)
        return line_start(text, text->length);
    return text->length;
}

void terminal_consume(struct terminal *terminal, size_t length)
{
    buf_consume(&terminal->text, length);
    terminal->moved &= length <= terminal->line;
    terminal->line = terminal->moved ? terminal->line - length : 0;
}
