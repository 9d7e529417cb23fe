/* The tools. Each is one constant descriptor; its listing, its schema and the checking of its
 * arguments all come from that. */
#pragma once

#include "proto/json.h"

struct call;

enum argument_type {
    ARGUMENT_STRING,
    ARGUMENT_TEXT,    /* a string without NULs, such as a path */
    ARGUMENT_SECONDS, /* a number above 0 */
    ARGUMENT_WAIT,    /* a number of seconds from 0 */
    ARGUMENT_COUNT,   /* a whole number from 1 */
    ARGUMENT_BOOLEAN,
    ARGUMENT_TEXTS,     /* an array of texts */
    ARGUMENT_VARIABLES, /* an object of texts */
    ARGUMENT_OBJECT,
};

enum language {
    LANGUAGE_NONE,
    LANGUAGE_PYTHON,
    LANGUAGE_SHELL,
};

struct argument {
    const char *name;
    enum argument_type type;
    bool required;
    const char *description; /* NULL where the name says it all */
    const char *choices;     /* the valid values, between spaces */
    bool unlisted;           /* it is for sandboxctl, and models are not told of it */
    bool needs_background;   /* it is listed only in a profile that has background processes */
    bool takes_json;         /* an object or an array stands for its JSON text */
    enum language language;  /* for code, which may come in a Markdown fence */
    /* An empty optional argument counts as absent. With this, it has a meaning of its own, unless
     * the argument named here is given. */
    const char *keeps_empty_unless;
};

/* MCP's annotations. */
enum tool_trait {
    TOOL_READ_ONLY = 1,
    TOOL_DESTRUCTIVE = 2,
    TOOL_IDEMPOTENT = 4,
    TOOL_OPEN_WORLD = 8,
};

struct tool {
    const char *name;
    const char *description;
    /* Ends with a row whose name is NULL. With NULL here, any arguments pass as they are. */
    const struct argument *arguments;
    unsigned traits;
    const char *subject;         /* the argument that the audit keeps as the run's input */
    const char *other_subject;   /* optional: an argument that may be given in its place */
    const char *deletes_tree_if; /* optional: a boolean argument, which policy then asks about */
    bool types_input;            /* to a program, which may be a shell */
    /* Optional: rewrites that span arguments. Their types have not been checked yet. */
    void (*repair)(struct json *arguments);
    /* Optional: rules that span arguments. */
    int (*check)(const struct tool *tool, const struct json *arguments, struct error *err);
    /* Optional: names an argument of this call that stays off the record, or returns NULL. The
     * arguments may be invalid. */
    const char *(*secret_argument)(const struct call *call);

    /* Calls call_finish(), or call_begin() and later call_finish(). */
    void (*start)(struct call *call);

    const char *operation; /* what the guest, or the knowledge base, is asked to do */

    /* For a tool whose `start` is executor_start(). */
    const char *body; /* the argument that goes as raw bytes instead */
    bool runs_code;   /* its result has a process's exit code, and is subject to the output cap */
    bool exit_code_is_answer; /* as grep's 1 is, so it does not make the result an MCP error */
    bool compactable;         /* output_mode applies to it */
    bool calls_servers;       /* its code may, if they are in its "servers" */
};

/* In tools/table.c. Ends with NULL. */
extern const struct tool *const tools[];

const struct tool *tool_find(const char *name);
/* The call's subject, or else its other subject, or else NULL. */
const struct json *tool_subject(const struct tool *tool, const struct json *arguments);
/* Its entry in tools/list. */
struct json *tool_describe(const struct tool *tool, bool has_background);
/* Drops nulls, applies repair.h, converts arguments that came as JSON text, and checks them. */
int tool_validate(const struct tool *tool, struct json *arguments, struct error *err);
/* Checks a profile's "tools". */
int tool_check_patterns(const struct json *patterns, struct error *err);
