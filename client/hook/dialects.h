/* The clients whose shell tool a hook can rewrite: where each keeps its hooks, what it tells one,
 * and how it wants the answer. */
#pragma once

#include "cli/program.h"

struct dialect {
    const char *variable; /* these three are as for clients_locate() */
    const char *folder;
    const char *file;
    const char *event;
    const char *matcher; /* the tools that run commands */

    const char *project_variable; /* optional: names the folder in which the client started */
    const char *background_flag;  /* optional: a boolean in the tool's input */
    const char *background_tool;  /* optional: a tool whose every command is in the background */

    /* Takes over the tool's new input. */
    struct json *(*answer)(struct json *input);

    bool needs_plain_json; /* it skips a file with a comment or a trailing comma */
    bool needs_no_bom;     /* and one with a byte-order mark */
    bool keeps_cwd;        /* a `cd` lasts to the next command */
    bool judges_eval;      /* its rules see a quoted command only if `eval` is given it */
    bool must_approve;     /* it takes a new command only with an approval */
    bool has_flat_list;    /* its hooks are not in groups, and their file has a "version" */
};

extern const struct dialect dialects_claude_code;
extern const struct dialect dialects_codex;
extern const struct dialect dialects_gemini;

/* Each one's `how` is a struct dialect. */
extern const struct action_row dialects_table[];

/* NULL if that client has no such hook. */
const struct action_row *dialects_find(const char *name);
/* A file in the client's folder. The caller frees it. */
char *dialects_path(const struct dialect *dialect, const char *file);
