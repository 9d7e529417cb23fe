/* The hello of a command that takes a workspace as it finds it. */
#pragma once

#include "proto/json.h"

/* Whether the word is a session's id, and not the name of a kept workspace. */
bool visit_is_session(const char *workspace);
/* `profile` may be NULL. The session streams its input. */
struct json *visit_hello(const char *workspace, const char *profile, bool must_exist);
/* For a workspace that exists. With no `profile`, the daemon is asked which one has that name. */
int visit_find(const char *workspace, const char *profile, struct json **hello, struct error *err);
