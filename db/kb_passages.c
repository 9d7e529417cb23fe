#include "db/kb_passages.h"

#include <string.h>

#include "base/utf8.h"

/* Bytes. With its title, a passage fits the 256 tokens that small models read. */
#define KB_PASSAGE_MAX 800

#define LINE_MAX_BYTES (4 * KIB)
#define HEADING_MAX    120
#define SECTION_MIN    80 /* a shorter one, such as a title alone, stays with the next */
#define BLANKS         " \t\r\n"

const char *kb_passages_after_line(const char *line, const char *end)
{
    size_t length = utf8_floor(line, (size_t)(end - line), LINE_MAX_BYTES);
    const char *newline = memchr(line, '\n', length);
    return newline ? newline + 1 : line + length;
}

static bool is_heading(const char *line)
{
    size_t level = 0;
    while (level < 6 && line[level] == '#')
        level++;
    return level && line[level] == ' ';
}

static bool is_fence(const char *line)
{
    return strncmp(line, "```", 3) == 0 || strncmp(line, "~~~", 3) == 0;
}

/* The longest prefix that fits, ending at the best break in its second half. */
static size_t fitting_length(const char *text, size_t length)
{
    static const char *const breaks[] = {"\n\n", "\n\r\n", ".\n", ". ", "\n", "\u3002", " "};
    if (length <= KB_PASSAGE_MAX)
        return length;
    for (size_t i = 0; i < COUNT_OF(breaks); i++) {
        size_t size = strlen(breaks[i]);
        for (size_t cut = KB_PASSAGE_MAX; cut > KB_PASSAGE_MAX / 2; cut--)
            if (memcmp(text + cut - size, breaks[i], size) == 0)
                return cut;
    }
    return utf8_floor(text, length, KB_PASSAGE_MAX);
}

/* Ends the passage before a heading that opens a new section. */
static void stop_at_section(struct kb_passages *passages)
{
    const char *end = passages->text + passages->length;
    bool fenced = passages->fenced;
    for (const char *line = passages->next_line; line < end;
         line = kb_passages_after_line(line, passages->end)) {
        fenced ^= is_fence(line);
        if (!fenced && is_heading(line) && line - passages->text >= SECTION_MIN) {
            passages->length = (size_t)(line - passages->text);
            return;
        }
    }
}

/* Takes note of the lines that start at or before the passage. */
static void catch_up(struct kb_passages *passages)
{
    do {
        const char *line = passages->next_line;
        passages->next_line = kb_passages_after_line(line, passages->end);
        passages->line++;
        passages->fenced ^= is_fence(line);
        if (!passages->fenced && is_heading(line)) {
            const char *words = passages->heading = strchr(line, ' ') + 1;
            size_t length = 0;
            while (length <= HEADING_MAX && !strchr("\r\n", words[length]))
                length++;
            passages->heading_length = utf8_floor(words, length, HEADING_MAX);
        }
    } while (passages->next_line <= passages->text && passages->next_line < passages->end);
}

bool kb_passages_next(struct kb_passages *passages)
{
    bool first = !passages->next_line;
    if (first)
        passages->next_line = passages->text;
    passages->text += passages->length;
    passages->text += strspn(passages->text, BLANKS);
    if (passages->text == passages->end && !first)
        return false;
    if (passages->next_line <= passages->text)
        catch_up(passages);
    passages->length = fitting_length(passages->text, (size_t)(passages->end - passages->text));
    stop_at_section(passages);
    while (passages->length && strchr(BLANKS, passages->text[passages->length - 1]))
        passages->length--;
    return true;
}
