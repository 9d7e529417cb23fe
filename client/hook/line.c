#include "client/hook/line.h"

#include <string.h>

#include "base/paths.h"
#include "base/text.h"

#define PLAIN_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-./:"
#define QUOTED_QUOTE                                                                               \
    "'\"'\"'" /* Codex's rules do not match a word with a backslash outside quotes */
/* Codex also needs a reason, which a program that has crashed does not give. */
#define FAIL_CLOSED " || { echo 'The sandbox hook stopped this command.' >&2; exit 2; }"

char *line_program(void)
{
    return paths_find_sibling(LINE_PROGRAM);
}

static void add_word(struct buf *line, const char *word)
{
    const char *quote = *word && !word[strspn(word, PLAIN_LETTERS)] ? "" : "'";
    buf_printf(line, "%s%s", line->length ? " " : "", quote);
    for (; *word; word++) {
        if (*word == '\'')
            buf_add_text(line, QUOTED_QUOTE);
        else
            buf_add_char(line, *word);
    }
    buf_add_text(line, quote);
}

char *line_of_words(const struct strv *words)
{
    struct buf line = {0};
    STRV_FOREACH (word, words)
        add_word(&line, word);
    return buf_take(&line);
}

char *line_for_hook(const struct strv *words)
{
    autofree char *line = line_of_words(words);
    return mem_printf("%s" FAIL_CLOSED, line);
}

char *line_hook_program(const char *line, const char *client)
{
    autobuf struct buf program = {0};
    for (char quote = 0; *line && (quote || *line != ' '); line++) {
        if (*line == quote)
            quote = 0;
        else if (!quote && strchr("'\"", *line))
            quote = *line;
        else
            buf_add_char(&program, *line);
    }
    const char *rest = text_after(line, " hook ");
    bool is_ours =
        rest && text_after(rest, client) && text_equal(basename(buf_text(&program)), LINE_PROGRAM);
    return is_ours ? buf_take(&program) : NULL;
}

bool line_fails_closed(const char *line)
{
    return text_equal(strstr(line, FAIL_CLOSED), FAIL_CLOSED);
}

bool line_may_change_cwd(const char *command)
{
    autostrv struct strv words = {0};
    strv_split(&words, command, " \t\n;&|(){}\\");
    STRV_FOREACH (word, &words)
        if (text_is_among(word, " cd pushd popd source eval "))
            return true;
    /* As an argument, "." is far more common, and changes nothing. */
    autostrv struct strv parts = {0};
    strv_split(&parts, command, "\n;&|{");
    STRV_FOREACH (part, &parts)
        if (text_after(part + strspn(part, " \t"), ". "))
            return true;
    return false;
}

char *line_with_cd(const struct strv *words)
{
    autofree char *line = line_of_words(words);
    return mem_printf("{ sandbox_cwd=$(%s %d>&1 >&4 4>&-); } 4>&1 && cd \"$sandbox_cwd\"", line,
                      LINE_CWD_FD);
}

char *line_with_command_shown(const struct strv *words, const char *command)
{
    autofree char *line = line_of_words(words);
    autobuf struct buf shown = {0};
    add_word(&shown, "eval");
    add_word(&shown, command);
    return mem_printf("%s && only_for_rules() { %s; }", line, buf_text(&shown));
}
