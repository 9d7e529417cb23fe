/* Asks the client's user to approve a call, or a host that a call connects to.
 *
 * After a handshake, the question is a request from the daemon. In the stateless revision the
 * call's request is answered with "input_required", and the call goes on waiting, suspended, until
 * the client sends it again with the answer and the single-use requestState. Either way it runs
 * once. */
#pragma once

#include "daemon/mcp/request.h"

/* Whether these capabilities of a client include forms. */
bool elicit_is_possible(const struct json *capabilities);

/* Lets the request's call put questions to the client, if the client supports that. */
void elicit_enable(struct request *request);

/* A response from the client to a request of ours. */
void elicit_take_response(struct mcp *mcp, const struct json *response);
/* The client will send no more, so only sandboxctl can answer what is open. */
void elicit_give_up(struct mcp *mcp);
/* A tools/call that has a requestState takes the place of the suspended one, or is refused. */
void elicit_resume(struct request *retry, const struct tool *tool, struct json *arguments,
                   const struct json *params);
