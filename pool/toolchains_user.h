/* The variables of a client that say where its user's toolchains and git settings are. */
#pragma once

#include "proto/json.h"

/* The member of a spec's settings that holds them. Only the daemon's owner has it. */
#define TOOLCHAINS_USER "user_variables"

/* Picks them from the environment in a hello. */
struct json *toolchains_user_variables(const struct json *env);
