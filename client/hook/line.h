/* The lines that a client gives to its shell on the host: the hook's, and the one that takes a
 * command's place. Every string returned is the caller's to free. */
#pragma once

#include "base/strv.h"

#define LINE_PROGRAM "sandbox-shell"
#define LINE_CWD_FD  3 /* where `sandbox-shell run --print-cwd` writes */

/* The path of LINE_PROGRAM, or NULL. */
char *line_program(void);
/* Each word is quoted, unless no shell gives any of its characters a meaning. */
char *line_of_words(const struct strv *words);

/* Runs the words, and turns any failure into the one exit status that stops the command. */
char *line_for_hook(const struct strv *words);
/* The program that a line of line_for_hook() runs, or NULL if it is not the hook of that client. */
char *line_hook_program(const char *line, const char *client);
/* Whether the line still ends as line_for_hook() made it. */
bool line_fails_closed(const char *line);

/* Whether a command has a word that could change its shell's folder. */
bool line_may_change_cwd(const char *command);
/* Runs the words, and if they succeed, enters the folder that they wrote to LINE_CWD_FD. */
char *line_with_cd(const struct strv *words);
/* Runs the words. `command` follows in a function that nothing calls, for the client to judge. */
char *line_with_command_shown(const struct strv *words, const char *command);
