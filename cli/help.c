#include "cli/help.h"

#include <string.h>

#include "base/text.h"

/* Prints one entry of a list. */
typedef void item_printer(FILE *out, const char *name, const char *meaning);

static char *usage(const struct program *program, const struct verb *verb)
{
    autofree char *command = program_command(program, verb);
    if (!verb->run)
        return mem_printf("%s VERB [OPTIONS]", command);
    const char *words = verb->words ? verb->words : verb->actions ? "[ACTION]" : NULL;
    return mem_printf("%s [OPTIONS]%s%s", command, words ? " " : "", words ? words : "");
}

static void list_actions(FILE *out, const struct verb *verb, item_printer *print)
{
    for (const struct action_row *action = verb->actions; action && action->name; action++) {
        if (!action->help)
            continue;
        bool is_default = action == verb->actions && !verb->words;
        autofree char *form = mem_printf("%s%s%s", action->name, action->words ? " " : "",
                                         action->words ? action->words : "");
        autofree char *help = mem_printf("%s%s", action->help, is_default ? " (the default)" : "");
        print(out, form, help);
    }
}

static char *describe_option(const struct option_row *row)
{
    struct buf text = {0};
    if (row->actions)
        buf_printf(&text, "%s: ", row->actions);
    buf_add_text(&text, row->help);
    if (row->choices)
        buf_printf(&text, ": %s", row->choices);
    return buf_take(&text);
}

static void list_options(FILE *out, const struct verb *verb, item_printer *print)
{
    for (const struct option_row *row = options_first(verb->options); row;
         row = options_next(row)) {
        if (!row->help)
            continue;
        autofree char *form =
            mem_printf("%s%s%s%s%s", row->alias ? row->alias : "", row->alias ? ", " : "",
                       row->name, row->argument ? " " : "", row->argument ? row->argument : "");
        autofree char *help = describe_option(row);
        print(out, form, help);
    }
}

static void list_terms(FILE *out, const struct term *terms, item_printer *print)
{
    for (; terms->name; terms++)
        print(out, terms->name, terms->meaning);
}

/* ---- --help ---- */

#define NAME_WIDTH 27
#define LINE_WIDTH 100

static void plain_item(FILE *out, const char *name, const char *meaning)
{
    autostrv struct strv words = {0};
    strv_split(&words, meaning, " ");
    int column = fprintf(out, "  %-*s", NAME_WIDTH, name);
    STRV_FOREACH (word, &words) {
        if (column + (int)strlen(word) >= LINE_WIDTH)
            column = fprintf(out, "\n  %*s", NAME_WIDTH, "") - 1;
        column += fprintf(out, " %s", word);
    }
    fputc('\n', out);
}

void help_print(const struct program *program, const struct verb *verb, FILE *out)
{
    autofree char *line = usage(program, verb);
    fprintf(out, "Usage: %s\n\n%s.\n", line, verb->summary);
    if (verb->details)
        fprintf(out, "\n%s", verb->details);
    if (!verb->run) {
        fputs("\nVERB is one of:\n", out);
        for (const struct verb *const *each = program->verbs; *each; each++)
            plain_item(out, (*each)->name, (*each)->summary);
    }
    if (verb->actions)
        fprintf(out, "\n%s is one of:\n", verb->words ? verb->words : "ACTION");
    list_actions(out, verb, plain_item);
    fputs("\nOptions:\n", out);
    list_options(out, verb, plain_item);
    if (verb == &program->self) {
        fputs("\nEnvironment:\n", out);
        list_terms(out, program_variables, plain_item);
    }
    fputs("\nExit status:\n", out);
    list_terms(out, program->statuses, plain_item);
    fprintf(out, "\nExamples:\n%s", verb->examples);
}

/* ---- The manual page ---- */

/* Prints whole lines, escaped so that roff sees no request in them and they can be pasted. */
static void roff_text(FILE *out, const char *text)
{
    static const char special[] = "\\-'`\"~^";
    static const char *const escapes[] = {"\\e",   "\\-",   "\\(aq", "\\(ga",
                                          "\\(dq", "\\(ti", "\\(ha"};
    for (const char *at = text; *at; at++) {
        const char *found = strchr(special, *at);
        if (*at == '.' && (at == text || at[-1] == '\n'))
            fputs("\\&", out);
        if (found)
            fputs(escapes[found - special], out);
        else
            fputc(*at, out);
        if (!at[1] && *at != '\n')
            fputc('\n', out);
    }
}

static void roff_under(FILE *out, const char *requests, const char *text)
{
    fprintf(out, "%s\n", requests);
    roff_text(out, text);
}

static void roff_item(FILE *out, const char *name, const char *meaning)
{
    roff_under(out, ".TP\n.B", name);
    roff_text(out, meaning);
}

static void roff_verb(FILE *out, const struct program *program, const struct verb *verb)
{
    autofree char *line = usage(program, verb);
    autofree char *about = mem_printf("%s.\n%s", verb->summary, verb->details ? verb->details : "");
    roff_under(out, ".SS", line);
    roff_text(out, about);
    list_actions(out, verb, roff_item);
    list_options(out, verb, roff_item);
    roff_under(out, ".PP\nExamples:\n.EX", verb->examples);
    fputs(".EE\n", out);
}

static void roff_see_also(FILE *out, const char *own_name)
{
    static const struct term pages[] = {
        {"sandboxctl", "1"}, {"sandbox-mcp", "1"}, {"sandboxd", "8"}};
    autostrv struct strv others = {0};
    for (size_t i = 0; i < COUNT_OF(pages); i++)
        if (!text_equal(pages[i].name, own_name))
            strv_printf(&others, "%s(%s)", pages[i].name, pages[i].meaning);
    autofree char *line = strv_join(&others, ", ");
    roff_under(out, ".SH SEE ALSO", line);
}

void help_print_manual(const struct program *program, FILE *out)
{
    const struct verb *self = &program->self;
    autofree char *title = mem_printf("%s - %s", self->name, self->summary);
    autofree char *line = usage(program, self);
    fprintf(out, ".TH %s %d \"\" \"sandboxd " VERSION "\"\n.nh\n.ad l\n", self->name,
            program->section);
    roff_under(out, ".SH NAME", title);
    roff_under(out, ".SH SYNOPSIS\n.B", line);
    roff_under(out, ".SH DESCRIPTION", self->details);
    fputs(".SH OPTIONS\n", out);
    list_options(out, self, roff_item);
    fputs(program->verbs ? ".SH VERBS\n" : "", out);
    for (const struct verb *const *verb = program->verbs; verb && *verb; verb++)
        roff_verb(out, program, *verb);
    fputs(".SH EXIT STATUS\n", out);
    list_terms(out, program->statuses, roff_item);
    fputs(".SH ENVIRONMENT\n", out);
    list_terms(out, program_variables, roff_item);
    roff_under(out, ".SH EXAMPLES\n.EX", self->examples);
    fputs(".EE\n", out);
    roff_see_also(out, self->name);
}
