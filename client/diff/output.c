#include "client/diff/output.h"

#include <string.h>

#include "client/diff/edits.h"

#define PIECE (256 * KIB)

int output_flush(struct output *out)
{
    if (out->pending.length && out->result >= 0)
        out->result = out->deliver(out->context, buf_text(&out->pending), out->pending.length);
    buf_free(&out->pending);
    return out->result;
}

void output_add(struct output *out, const char *data, size_t length)
{
    for (const char *end = data + length; data < end && out->deliver && out->result >= 0;) {
        const char *next = edits_line_end(data, (size_t)(end - data) > PIECE ? data + PIECE : end);
        if (out->as_comment && !out->in_line)
            buf_add_text(&out->pending, "# ");
        buf_add(&out->pending, data, (size_t)(next - data));
        out->in_line = next[-1] != '\n';
        data = next;
        if (out->pending.length >= PIECE)
            output_flush(out);
    }
}

void output_printf(struct output *out, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    autofree char *text = mem_vprintf(format, args);
    va_end(args);
    output_add(out, text, strlen(text));
}
