#include "daemon/session/keep_hint.h"

#include <string.h>

#include "base/clock.h"
#include "base/text.h"

#define RECENT 120.0 /* seconds */

static const char *const signs[] = {"NameError", "FileNotFoundError", "No such file or directory",
                                    "does not exist"};

static char *client_key(const struct session *session)
{
    autofree char *words = mem_printf("%u %s\n%s", session->identity.uid, session->profile->name,
                                      session->client ? session->client : "");
    return text_digest(words);
}

static bool could_keep(const struct session *session)
{
    return !session->profile->kept && !session->member.is_visitor &&
           (identity_is_owner(&session->identity) ||
            json_true(settings_get(session->profile->settings, "keep")));
}

void keep_hint_note_end(const struct session *session)
{
    if (!session->has_called || !could_keep(session))
        return;
    struct sessions *sessions = session->sessions;
    struct ended_session *slot =
        &sessions->recently_ended[sessions->ended_count++ % COUNT_OF(sessions->recently_ended)];
    autofree char *key = client_key(session);
    memcpy(slot->client, key, sizeof slot->client);
    slot->at = clock_now();
}

static bool follows_another(const struct session *session)
{
    autofree char *key = client_key(session);
    const struct ended_session *ended = session->sessions->recently_ended;
    for (size_t i = 0; i < COUNT_OF(session->sessions->recently_ended); i++)
        if (text_equal(ended[i].client, key) && clock_now() - ended[i].at < RECENT)
            return true;
    return false;
}

/* A mounted folder outlasts sessions, so there only a name can have been lost. */
static bool misses_something(const struct call *call)
{
    const struct result *result = &call->result;
    size_t count = call->profile->spec->workspace_folder ? 1 : COUNT_OF(signs);
    for (size_t i = 0; i < count && result->status == STATUS_ERROR; i++)
        if (strstr(buf_text(&result->err), signs[i]) || strstr(result->error, signs[i]))
            return true;
    return false;
}

void keep_hint_review(struct call *call)
{
    struct session *session = call->session;
    if (session->has_called || call->parent)
        return;
    session->has_called = true;
    /* Whoever types a command expects it to start afresh. */
    if (could_keep(session) && !session->hello->output && misses_something(call) &&
        follows_another(session))
        STRV_ADD(&call->result.notices,
                 "This is a new session, and the last one's files and variables ended with it. To "
                 "keep them between sessions, the user can start sandbox-mcp with --keep NAME.");
}
