/* What Codex needs beside the hook. Its own sandbox closes the daemon's socket, so a rule has to
 * let `sandbox-shell run` out of it. And it skips a hook that its user has not trusted. */
#pragma once

#include "proto/json.h"

#define CODEX_OPTION       "--codex"
#define CODEX_RULES_FILE   "rules/sandboxd.rules"
#define CODEX_TRUST_ADVICE "start Codex, type /hooks, and trust the hook"

/* The text of that file. The caller frees it. */
char *codex_rules(const char *program);
/* Whether Codex's config has trusted and enabled the hook at this index of `hooks_path`. */
bool codex_trusts(const char *hooks_path, size_t index);
/* The rule holds also while Codex skips the hook, and the model then writes the whole line, with
 * a workspace of its choice. So the rule takes CODEX_OPTION, which asks this first. */
bool codex_runs_hook(void);
