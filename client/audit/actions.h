/* What `sandboxctl audit` can do. Each returns an exit status, or -errno with `err` filled in. */
#pragma once

#include "client/audit/source.h"
#include "client/table.h"
#include "client/verb.h"

struct review {
    const struct options *options;
    struct source *source;
    struct json *query; /* the filters that were given, for the action to add to */
    int64_t run;        /* for an action that takes one */
    bool as_json;
    struct error *err;
};

int action_list(struct review *review);
int action_follow(struct review *review);
int action_show(struct review *review);
int action_stats(struct review *review);
int action_export(struct review *review);
int action_report(struct review *review);
int action_replay(struct review *review);
int action_prune(struct review *review);
/* The daemon's helper: answers one query for another user. */
int action_query(struct review *review);

extern const struct column run_columns[];
