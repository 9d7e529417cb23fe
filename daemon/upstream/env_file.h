/* Reads the NAME=value lines of a .env file, as the "envFile" of a server's entry names one. */
#pragma once

#include "proto/json.h"

/* Sets each variable in the object `env`. No error holds a value from the file. */
int env_file_read(const char *path, struct json *env, struct error *err);
/* The length of the variable's name that `text` starts with, or 0. */
size_t env_file_name_length(const char *text);
