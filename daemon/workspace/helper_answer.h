/* What the answers of the daemon's helper processes have in common. */
#pragma once

#include "proto/json.h"

/* Sets `answer`, or leaves it NULL if the text is no object. Returns why it is not a success, or
 * NULL: only an object without "error" is one. */
const char *helper_answer_parse(const char *text, size_t length, struct json **answer);
