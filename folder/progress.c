#include "folder/progress.h"

#include <sys/socket.h>

#define STEP 1000

void progress_add(struct progress *progress, size_t count)
{
    progress->unreported += count;
    if (progress->socket < 0 || progress->unreported < STEP)
        return;
    progress->unreported %= STEP;
    send(progress->socket, " ", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}
