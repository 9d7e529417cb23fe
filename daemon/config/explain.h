/* The daemon's checking mode, behind `sandboxctl config`. It starts nothing, and so works when a
 * daemon cannot. */
#pragma once

#include "proto/json.h"

/* `query` may name a "file" and a "profile", and has the "env" and "workspace" of a hello. With a
 * "tool" and "arguments", the answer is the rule that such a call would meet; otherwise it is every
 * setting with its value and where that came from. */
struct json *explain_config(const struct json *query, struct error *err);
