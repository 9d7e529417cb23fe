/* The commands that destroy files or history, which policy asks about in a mounted folder. */
#pragma once

#include "base/pattern.h"

/* Compiled at first need, and kept. */
const struct pattern *destructive_commands(void);
