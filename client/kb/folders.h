/* Imports a folder of files into a scope, or exports a scope. Each returns the exit status. */
#pragma once

#include "client/verb.h"
#include "db/kb_uri.h"

/* An exported folder has these beside the documents, so that importing it loses nothing. */
#define FOLDERS_OWN   KB_URI_RESERVED
#define FOLDERS_SCOPE FOLDERS_OWN "/scope" /* the URI that it came from */
#define FOLDERS_ABOUT FOLDERS_OWN "/about" /* at a document's path: its metadata and links */

/* `scope` may be NULL. */
int folders_import(const struct options *options, const char *path, const char *scope);
int folders_export(const struct options *options, const char *path, const char *scope);
