#include "client/attach/console.h"

#include <errno.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/text.h"

#define STALL_WAIT 1000 /* milliseconds */

/* Of those in Debian's ncurses-base. */
#define COMMON_TYPES                                                                               \
    " dumb linux screen screen-256color tmux tmux-256color vt100 vt220 xterm xterm-256color "

/* Gives up on a terminal that has stalled, so that a signal still ends the program. */
static void send_sequences(struct buf *sequences)
{
    struct pollfd output = {STDOUT_FILENO, POLLOUT, 0};
    if (sequences->length && isatty(STDOUT_FILENO) && poll(&output, 1, STALL_WAIT) > 0)
        buf_write(sequences, STDOUT_FILENO);
}

void console_take(struct console *console)
{
    /* In the background this stops us, before we can save the settings of whoever is in front. */
    if (tcdrain(STDIN_FILENO) < 0 && errno == EINTR)
        return;
    if (!console->is_raw && tcgetattr(STDIN_FILENO, &console->saved) < 0)
        return;
    struct termios raw = console->saved;
    cfmakeraw(&raw);
    tcsetattr(STDIN_FILENO, TCSANOW, &raw);
    autobuf struct buf sequences = {0};
    if (!console->is_raw)
        modes_add_return(&console->modes, &sequences);
    send_sequences(&sequences);
    console->is_raw = true;
}

void console_restore(struct console *console)
{
    if (!console->is_raw)
        return;
    console->is_raw = false;
    tcsetattr(STDIN_FILENO, TCSANOW, &console->saved);
    /* The rest of a paste was meant for the sandbox, and the host's shell must not run it. */
    tcflush(STDIN_FILENO, TCIFLUSH);
    autobuf struct buf sequences = {0};
    modes_add_reset(&console->modes, &sequences);
    send_sequences(&sequences);
}

ssize_t console_show(struct console *console, const char *output, size_t length)
{
    ssize_t count = write(STDOUT_FILENO, output, length);
    if (count < 0)
        return errno == EINTR || errno == EAGAIN ? 0 : -errno;
    modes_follow(&console->modes, output, (size_t)count);
    return count;
}

struct json *console_size(void)
{
    struct winsize window = {0};
    ioctl(STDIN_FILENO, TIOCGWINSZ, &window);
    struct json *size = json_new_object();
    json_set_int(size, "rows", window.ws_row ? window.ws_row : 24);
    json_set_int(size, "columns", window.ws_col ? window.ws_col : 80);
    return size;
}

const char *console_type(void)
{
    const char *type = getenv("TERM");
    return type && text_is_among(type, COMMON_TYPES) ? type : "xterm-256color";
}
