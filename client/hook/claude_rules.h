/* Claude Code matches its permission rules against the rewritten line, in which a rule such as
 * Bash(git push:*) finds nothing. So the hook applies the rules that deny or ask to the command
 * itself. It never allows. */
#pragma once

#include "proto/json.h"

/* Adds a decision to the hook's answer if a rule matches. Fails if settings cannot be read. */
int claude_rules_apply(const char *project, const char *command, struct json *answer,
                       struct error *err);
/* The paths of the settings that apply in `project`. The files need not exist. */
void claude_rules_list_files(const char *project, struct strv *paths);
