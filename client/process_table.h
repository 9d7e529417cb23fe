/* The table of background processes that `ps` and `top` print. */
#pragma once

#include "proto/json.h"

void process_table_print(const struct json *processes);
