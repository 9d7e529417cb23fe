/* What the user has said, during one run, about hosts that network.allow does not list. Calls of
 * one workspace that want the same host share a question, and their timeouts pause while it is
 * open. */
#pragma once

#include "daemon/session/approvals.h"

struct consents;

/* network.allow, and under network.ask also what the user has allowed for this call's profile and
 * workspace. The caller frees it. */
struct allowlist *egress_consent_allowlist(const struct call *call);

/* `changed` is called when an answer has come, or the allowed hosts have changed. */
struct consents *egress_consent_new(struct call *call, void (*changed)(void *context),
                                    void *context);
/* Adds a notice to the call's result for each question that is still open. */
void egress_consent_free(struct consents *consents);

/* The answer so far. The user is asked the first time. */
enum approval_answer egress_consent_seek(struct consents *consents,
                                         const struct destination *place);
/* Whether the user has allowed it for this call. It never asks. */
bool egress_consent_is_given(const struct consents *consents, const struct destination *place);
/* Applies a change of the allowed hosts to every running call. */
void egress_consent_review(void);
