/* The volume claim that holds a storage on Kubernetes. The storage's folder then holds no files,
 * only the claim's note: its name, and the kubectl command that reaches its namespace. */
#pragma once

#include "pool/pool_env.h"
#include "pool/spec.h"

/* Whether the storage in this folder has a note. */
bool claim_is_noted(const char *folder);
/* The name in the note, or NULL. */
char *claim_name(const char *folder);
/* Gives the manifest of the spec's claim, and writes its note if it has none. *manifest is NULL if
 * the spec needs no claim, or if claim_set_created() has been called: a claim that has gone must
 * not be replaced with an empty one. */
int claim_prepare(const struct spec *spec, const struct strv *client, char **manifest,
                  struct error *err);
void claim_set_created(const struct spec *spec);

/* Moves the folder's note, if it has one, into `released`. Returns 0 or -errno. */
int claim_release(const char *folder, const char *released);
/* Starts to delete the claims whose notes are in `released`. A note stays until that has worked. */
void claim_delete_released(const struct pool_env *pool_env, const char *released);
