#include "client/kb/reading.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "base/utf8.h"
#include "db/kb_uri.h"

#define LINKS_MAX 1000

/* As it is if it is UTF-8, and otherwise from Windows-1252. */
static void add_decoded(struct buf *out, const char *text, size_t length)
{
    static const uint16_t from_0x80[32] = {
        0x20AC, 0x0081, 0x201A, 0x0192, 0x201E, 0x2026, 0x2020, 0x2021, 0x02C6, 0x2030, 0x0160,
        0x2039, 0x0152, 0x008D, 0x017D, 0x008F, 0x0090, 0x2018, 0x2019, 0x201C, 0x201D, 0x2022,
        0x2013, 0x2014, 0x02DC, 0x2122, 0x0161, 0x203A, 0x0153, 0x009D, 0x017E, 0x0178,
    };
    /* By the character, since files that were appended to are often a mixture. */
    for (const char *end = text + length; text < end;) {
        size_t valid = utf8_valid_length(text, (size_t)(end - text));
        buf_add(out, text, valid);
        text += valid;
        if (text < end) {
            unsigned char byte = (unsigned char)*text++;
            utf8_encode(out, byte < 0xA0 ? from_0x80[byte - 0x80] : byte);
        }
    }
}

bool reading_add_text(struct buf *out, const struct buf *file)
{
    autobuf struct buf plain = {0};
    utf8_add_document(&plain, buf_text(file), file->length);
    if (strlen(buf_text(&plain)) != plain.length)
        return false;
    for (const char *line = buf_text(&plain); *line;) {
        size_t length = strcspn(line, "\r");
        add_decoded(out, line, length);
        line += length;
        if (*line && *++line != '\n')
            buf_add_char(out, '\n');
    }
    return true;
}

char *reading_uri(const char *folder, const char *path)
{
    autobuf struct buf name = {0};
    autobuf struct buf uri = {0};
    add_decoded(&name, path, strlen(path));
    buf_add_text(&uri, folder);
    for (const unsigned char *at = (const unsigned char *)buf_text(&name); *at; at++)
        buf_printf(&uri, *at < ' ' || *at == 0x7F ? "%%%02X" : "%c", *at);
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

/* NULL if it leads anywhere but to a document. */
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
