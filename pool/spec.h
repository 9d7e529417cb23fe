/* What a sandbox is made of. Two sandboxes with equal specs are interchangeable until leased.
 *
 * A spec is immutable and reference-counted. Its fields point into `settings`, the profile's
 * settings that shape a sandbox, by their names in the config; a runtime reads its own there. */
#pragma once

#include "proto/json.h"

#define GUEST_WORKSPACE "/workspace"
#define GUEST_PRIVATE   "/sandbox" /* a tmpfs as large as /tmp, for HOME and the scripts */

#define SPEC_NOBODY 65534

struct runtime;

struct spec {
    const struct runtime *runtime;
    const char *image;       /* NULL for the runtime's default */
    const char *python;      /* likewise */
    const char *oci_runtime; /* likewise */
    unsigned uid;
    unsigned gid;
    const struct json *env;            /* an object of strings */
    const struct json *mounts;         /* an array of "source" or "source:target" */
    const struct json *session_mounts; /* those of them that came by --mount, or NULL */
    const struct json *preload;        /* an array of module names */

    uint64_t memory;
    uint64_t pids;
    double cpus; /* 0: no quota */
    uint64_t tmp_size;
    uint64_t workspace_size;
    bool require_cgroups;
    bool has_proxy;
    bool loopback_only; /* it matters only to a runtime that has a network */

    const char *workspace_folder; /* a host folder in place of the tmpfs, or NULL */
    const char *workspace_path;   /* in the sandbox: /workspace, or where that link leads */
    bool workspace_read_only;
    /* The folder in the state folder that holds HOME, and /workspace unless that is a host folder;
     * or NULL. Only a workspace's own spec has it. */
    const char *storage_folder;
    bool disk;        /* the setting */
    bool tmp_on_disk; /* /tmp is in that folder too */

    struct json *settings;
    unsigned references;
};

/* Takes over `settings`, whether it succeeds or not. */
struct spec *spec_new(struct json *settings, struct error *err);
struct spec *spec_ref(struct spec *spec);
void spec_unref(struct spec *spec);
/* One of its `settings`, or NULL if that is empty. */
const char *spec_text(const struct spec *spec, const char *name);
/* Appends a line for /etc/hosts, or else "name:address", for each name that the guest listens for.
 */
void spec_add_hosts(const struct spec *spec, bool as_lines, struct strv *hosts);
/* Whether its interpreter is the host's own, and loads nothing that a profile or a workspace
 * chooses. */
bool spec_has_system_python(const struct spec *spec);
bool spec_writes_to_host(const struct spec *spec);
/* Whether /workspace is a folder on the host, and not a tmpfs. */
bool spec_mounts_workspace(const struct spec *spec);
/* False if the sandbox needs that path for itself. */
bool spec_allows_host_path(const char *folder);
/* Whether the host folder is at its own path, and /workspace is a link to it. */
bool spec_has_host_path(const struct spec *spec);
bool spec_equal(const struct spec *a, const struct spec *b);
