/* How a question is worded for a client, and listed for sandboxctl. */
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/utf8.h"
#include "daemon/session/approval.h"
#include "daemon/session/approvals.h"

#define SHOWN_MAX (16 * KIB)
#define ONE_LINE  72 /* bytes that fit on a line of a terminal's dialog */

static size_t weight(const struct json *value)
{
    size_t total = json_length(value);
    JSON_FOREACH (item, value)
        total += weight(item);
    return total;
}

static int compare_members(const void *left, const void *right)
{
    const struct json *a = *(const struct json *const *)left;
    const struct json *b = *(const struct json *const *)right;
    return weight(a) != weight(b) ? (weight(a) > weight(b) ? 1 : -1)
                                  : strcmp(json_key(a), json_key(b));
}

/* With its members sorted, so that their order does not make a retry another call. The short ones
 * come first, so that a file's content does not hide its path when the text is cut. */
char *approval_arguments_text(const struct json *arguments)
{
    size_t count = 0;
    autofree const struct json **members = mem_resize(NULL, json_length(arguments), sizeof(void *));
    JSON_FOREACH (member, arguments)
        members[count++] = member;
    qsort(members, count, sizeof(void *), compare_members);
    autojson struct json *sorted = json_new_object();
    for (size_t i = 0; i < count; i++)
        json_add(sorted, json_key(members[i]), json_copy(members[i]));
    return json_text(sorted);
}

/* A person must know when they have not been shown everything. */
static char *shown_arguments(const struct approval *approval)
{
    size_t length = strlen(approval->arguments);
    size_t shown = utf8_floor(approval->arguments, length, SHOWN_MAX);
    struct buf text = {0};
    text_add_inert(&text, approval->arguments, shown, false);
    if (shown < length)
        buf_printf(&text, " [and %zu more bytes: see `sandboxctl audit show %" PRId64 "`]",
                   length - shown, approval->id);
    return buf_take(&text);
}

static char *message_of(const struct approval *approval)
{
    if (approval->answered)
        return mem_printf("Allow the sandbox to connect to %s?\n\nIts code could then send that "
                          "host whatever it can read. It runs in %s. \"once\" lasts until this "
                          "call ends.",
                          approval->arguments, approval->place);
    autofree char *arguments = shown_arguments(approval);
    autobuf struct buf tool = {0};
    text_add_inert(&tool, approval->tool, strlen(approval->tool), false);
    /* Claude Code shows three lines, and cuts each at the terminal's edge. */
    autobuf struct buf advice = {0};
    if (strlen(arguments) > ONE_LINE)
        buf_printf(&advice, " In full: `sandboxctl audit show %" PRId64 "`", approval->id);
    return mem_printf("Allow this call of %s, once?%s\n\n%s\n\nIt runs in %s. You are asked "
                      "because of %s.",
                      buf_text(&tool), buf_text(&advice), arguments, approval->place,
                      approval->rule);
}

bool approvals_take_question(struct approvals *approvals, const struct call *call,
                             struct approval_question *question)
{
    LIST_EACH (struct approval, approval, &approvals->all) {
        const struct call *waiting = approval->call;
        if (!waiting || approval->asked || (waiting != call && waiting->parent != call))
            continue;
        approval->asked = true;
        *question = (struct approval_question){approval->id, message_of(approval),
                                               approval->answered != NULL};
        return true;
    }
    return false;
}

struct json *approvals_describe(const struct approvals *approvals, int64_t uid)
{
    static const char *const states[] = {"waiting", "timed out", "approved for a retry"};
    struct json *rows = json_new_array();
    LIST_EACH (struct approval, approval, &approvals->all) {
        if (uid >= 0 && approval->uid != uid)
            continue;
        autofree char *arguments = shown_arguments(approval);
        struct json *row = json_append(rows, json_new_object());
        json_set_int(row, "id", approval->id);
        json_set_string(row, "state", states[approval->state]);
        json_set_int(row, "session", approval->session);
        json_set_int(row, "uid", approval->uid);
        json_set_int(row, "seconds", (int64_t)(clock_now() - approval->since));
        json_set_string(row, "tool", approval->tool);
        json_set_string(row, "arguments", arguments);
        json_set_string(row, "place", approval->place);
        json_set_string(row, "rule", approval->rule);
    }
    return rows;
}
