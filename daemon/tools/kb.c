/* The knowledge base's tools. The daemon serves them itself, so they need no sandbox. */
#include "base/clock.h"
#include "daemon/kb/knowledge.h"
#include "daemon/session/session.h"
#include "daemon/tools/kb_wording.h"

#define URI                                                                                        \
    {                                                                                              \
        "uri", ARGUMENT_TEXT, .required = true, .description = "kb://namespace/collection/name"    \
    }

static void on_done(void *asker, const struct json *reply, const char *error)
{
    struct call *call = asker;
    autofree double *started = TAKE(call->work);
    call->result.duration = clock_now() - *started;
    /* A change is recorded even if the call was cancelled too late to prevent it. */
    if (error)
        result_fail(&call->result, STATUS_ERROR, "%s", error);
    else
        kb_wording(call, reply);
    call_finish(call);
}

static void stop(struct call *call)
{
    knowledge_cancel(call->session->services->knowledge, call, false);
}

static int check(const struct tool *tool, const struct json *arguments, struct error *err)
{
    return operations_find(tool->operation)->check(arguments, err);
}

static void start(struct call *call)
{
    static const struct call_ops ops = {.stop = stop};
    double *started = mem_alloc(sizeof *started);
    *started = clock_now();
    struct knowledge_request request = {call->session->identity.uid,
                                        operations_find(call->tool->operation),
                                        json_copy(call->arguments), on_done, call};
    struct error err;
    call_begin(call, CALL_RUNNING, &ops, started);
    if (knowledge_submit(call->session->services->knowledge, &request, &err) < 0)
        on_done(call, NULL, err.text);
}

const struct tool kb_write_tool = {
    .name = "kb_write",
    .description = "Save a document in the user's knowledge base, which outlasts this session. "
                   "Earlier versions are kept; metadata and links stay unless given.",
    .arguments =
        (const struct argument[]){
            URI,
            {"content", ARGUMENT_TEXT, .description = "Text or Markdown", .takes_json = true,
             .keeps_empty_unless = "restore"},
            {"metadata", ARGUMENT_OBJECT, .keeps_empty_unless = "restore"},
            {"links", ARGUMENT_TEXTS, .description = "URIs of related documents",
             .keeps_empty_unless = "restore"},
            {"restore", ARGUMENT_COUNT, .description = "A version to bring back, without content"},
            {0},
        },
    .traits = TOOL_DESTRUCTIVE | TOOL_IDEMPOTENT,
    .subject = "uri",
    .check = check,
    .start = start,
    .operation = "write",
};

const struct tool kb_read_tool = {
    .name = "kb_read",
    .description = "Read a document of the knowledge base. A partial URI, such as kb://, lists.",
    .arguments =
        (const struct argument[]){
            URI,
            {"offset", ARGUMENT_COUNT, .description = "First line, from 1"},
            {"version", ARGUMENT_COUNT},
            {"history", ARGUMENT_BOOLEAN,
             .description = "List its versions, or for a partial URI, what was deleted"},
            {0},
        },
    .traits = TOOL_READ_ONLY,
    .subject = "uri",
    .check = check,
    .start = start,
    .operation = "read",
};

const struct tool kb_search_tool = {
    .name = "kb_search",
    .description =
        "Find the passages of the knowledge base that best fit a question or some words.",
    .arguments =
        (const struct argument[]){
            {"query", ARGUMENT_STRING, .required = true},
            {"scope", ARGUMENT_TEXT, .description = "A partial URI, like kb://namespace"},
            {"limit", ARGUMENT_COUNT, .description = "5 unless given; at most 50"},
            {"follow_links", ARGUMENT_BOOLEAN,
             .description = "Add the documents that hits link to"},
            {0},
        },
    .traits = TOOL_READ_ONLY,
    .subject = "query",
    .check = check,
    .start = start,
    .operation = "search",
};

/* Only a person deletes a whole scope at once. */
const struct tool kb_delete_tool = {
    .name = "kb_delete",
    .description = "Delete a document of the knowledge base. It can be restored.",
    .arguments = (const struct argument[]){URI, {0}},
    .traits = TOOL_DESTRUCTIVE | TOOL_IDEMPOTENT,
    .subject = "uri",
    .check = check,
    .start = start,
    .operation = "delete_document",
};
