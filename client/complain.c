#include "client/complain.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/buf.h"
#include "base/text.h"

void complain(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    autofree char *words = mem_vprintf(format, args);
    va_end(args);
    autobuf struct buf inert = {0};
    text_add_inert(&inert, words, strlen(words), true);
    fprintf(stderr, "%s: %s\n", program_invocation_short_name, buf_text(&inert));
}
