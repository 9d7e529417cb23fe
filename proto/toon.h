/* Token-Oriented Object Notation, for the one shape that results have. */
#pragma once

#include "proto/json.h"

/* `object` has plain keys, and members that are scalars or arrays of scalars. Each line written
 * ends with a newline. */
void toon_write(struct buf *out, const struct json *object);
