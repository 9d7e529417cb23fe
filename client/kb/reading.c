#include "client/kb/reading.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/text.h"
#include "base/utf8.h"
#include "db/kb_uri.h"

#define LINKS_MAX 1000

static void add_with_plain_line_ends(struct buf *out, const char *text)
{
    while (*text) {
        size_t length = strcspn(text, "\r");
        buf_add(out, text, length);
        text += length;
        if (*text && *++text != '\n')
            buf_add_char(out, '\n');
    }
}

int reading_add_text(struct buf *out, const struct buf *file, const char *encoding,
                     struct error *err)
{
    size_t mark;
    const char *declared = utf8_byte_order_mark(buf_text(file), file->length, &mark);
    const char *from = declared ? declared : encoding ? encoding : "UTF-8";
    autobuf struct buf text = {0};
    if (utf8_add_converted(&text, buf_text(file) + mark, file->length - mark, from) == 0) {
        if (strlen(buf_text(&text)) != text.length)
            return -ENODATA;
        add_with_plain_line_ends(out, buf_text(&text));
        return 0;
    }
    if (declared)
        return error_set(err, EILSEQ,
                         "it is not valid %s, which its byte order mark declares; save it again",
                         declared);
    if (strlen(buf_text(file)) != file->length)
        return -ENODATA;
    return error_set(err, EILSEQ,
                     "it is not valid %s; name its encoding with --encoding, such as windows-1252 "
                     "or shift_jis",
                     from);
}

char *reading_uri(const char *folder, const char *path)
{
    autobuf struct buf uri = {0};
    buf_add_text(&uri, folder);
    while (*path) {
        uint32_t c = 0;
        size_t size = utf8_decode(path, strnlen(path, 4), &c);
        if (size == 0 || c < ' ' || c == 0x7F)
            buf_printf(&uri, "%%%02X", (unsigned char)*path);
        else
            buf_add(&uri, path, size);
        path += size ? size : 1;
    }
    return buf_take(&uri);
}

static char *unescape(const char *text, size_t length)
{
    autobuf struct buf plain = {0};
    for (const unsigned char *at = (const unsigned char *)text, *end = at + length; at < end;
         at++) {
        bool escape = *at == '%' && end - at > 2 && isxdigit(at[1]) && isxdigit(at[2]);
        const unsigned char digits[] = {escape ? at[1] : 0, escape ? at[2] : 0, 0};
        buf_add_char(&plain, (char)(escape ? strtoul((const char *)digits, NULL, 16) : *at));
        at += escape ? 2 : 0;
    }
    return mem_strdup(buf_text(&plain));
}

/* Returns NULL if the link's target is not a document. */
static char *resolve(const char *uri, const char *target)
{
    if (text_after(target, KB_URI_ROOT))
        return mem_strdup(target);
    if (!*target || *target == '/' || strchr(target, ':'))
        return NULL;
    autofree char *path = mem_printf("%s/../%s", uri + strlen(KB_URI_ROOT), target);
    autostrv struct strv parts = {0};
    autobuf struct buf resolved = {0};
    strv_split(&parts, path, "/");
    STRV_FOREACH (part, &parts) {
        const char *slash = strrchr(buf_text(&resolved), '/');
        if (text_equal(part, ".."))
            buf_truncate(&resolved, slash ? (size_t)(slash - buf_text(&resolved)) : 0);
        else if (!text_equal(part, "."))
            buf_printf(&resolved, "%s%s", resolved.length ? "/" : "", part);
    }
    return reading_uri(KB_URI_ROOT, buf_text(&resolved));
}

struct json *reading_links(const char *uri, const char *text)
{
    autostrv struct strv links = {0};
    while (links.count < LINKS_MAX && (text = strstr(text, "]("))) {
        bool bracketed = text[2] == '<';
        text += 2 + bracketed;
        size_t length = strcspn(text, bracketed ? ">#\n" : ") #?\n");
        autofree char *target = unescape(text, length);
        autofree char *link = resolve(uri, target);
        if (link && kb_uri_check_document(link, NULL) == 0 && !strv_contains(&links, link))
            STRV_ADD(&links, link);
        text += length;
    }
    return json_new_strings(&links);
}
