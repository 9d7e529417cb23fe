#include "client/attach/modes.h"

#define ESC '\033'
/* Ends an unfinished sequence. Then: plain text, ASCII, and a keypad that types digits. */
#define ALWAYS_RESET "\030\033[0m\033(B\017\033>"

/* clang-format off */
static const struct {
    unsigned long number;
    bool is_usually_on;
} private_modes[] = {
    {47}, {1047}, {1049},                                         /* alternate screen */
    {9}, {1000}, {1002}, {1003}, {1005}, {1006}, {1015}, {1016},  /* mouse */
    {1}, {66},                                                    /* cursor keys, keypad */
    {5}, {6}, {69},                                               /* reverse video, origin, margins */
    {7, true}, {25, true},                                        /* wrapping, visible cursor */
    {1004}, {2031}, {2048},                                       /* reports of focus, theme, size */
    {2004}, {2026},                                               /* bracketed paste, held redraw */
};

static const struct {
    char prefix; /* of the parameters, or 0 for none */
    char final;
    const char *reset;
} other_modes[] = {
    {0, 'r', "\0337\033[r\0338"}, /* scrolling region; setting it moves the cursor */
    {0, 'h', "\033[4l"},          /* insertion */
    {0, 'q', "\033[0 q"},         /* the cursor's shape */
    {'>', 'm', "\033[>4m"},       /* xterm's and kitty's reports of keys */
    {'>', 'u', "\033[<99u"},
};
/* clang-format on */

static void switch_private(struct modes *modes, unsigned long number, bool on)
{
    for (size_t i = 0; i < COUNT_OF(private_modes); i++) {
        if (private_modes[i].number != number)
            continue;
        modes->switched &= ~(1U << i);
        modes->switched |= (uint32_t)(on != private_modes[i].is_usually_on) << i;
    }
}

static void take_sequence(struct modes *modes, char final)
{
    char *next = modes->parameters;
    next[modes->length] = '\0';
    int prefix = *next >= '<' ? *next : 0;
    if (prefix == '?' && (final == 'h' || final == 'l')) {
        do
            switch_private(modes, strtoul(next + 1, &next, 10), final == 'h');
        while (*next == ';');
    }
    for (size_t i = 0; i < COUNT_OF(other_modes); i++)
        if (other_modes[i].prefix == prefix && other_modes[i].final == final)
            modes->used |= 1U << i;
}

static void take_byte(struct modes *modes, char byte)
{
    if (byte == ESC) {
        modes->state = MODES_ESCAPE;
        modes->saw_escape = true;
        modes->length = 0;
    } else if (modes->state == MODES_ESCAPE) {
        modes->state = byte == '[' ? MODES_SEQUENCE : MODES_TEXT;
        if (byte == '=' || byte == '>')
            modes->has_keypad = byte == '=';
    } else if (modes->state == MODES_SEQUENCE && byte >= '@') {
        modes->state = MODES_TEXT;
        take_sequence(modes, byte);
    } else if (modes->state == MODES_SEQUENCE && modes->length + 1 < sizeof modes->parameters) {
        modes->parameters[modes->length++] = byte;
    }
}

void modes_follow(struct modes *modes, const char *output, size_t length)
{
    for (size_t i = 0; i < length; i++)
        take_byte(modes, output[i]);
}

static void add_private(const struct modes *modes, bool as_usual, struct buf *out)
{
    for (size_t i = 0; i < COUNT_OF(private_modes); i++)
        if (modes->switched & 1U << i)
            buf_printf(out, "\033[?%lu%c", private_modes[i].number,
                       private_modes[i].is_usually_on == as_usual ? 'h' : 'l');
}

void modes_add_reset(const struct modes *modes, struct buf *out)
{
    if (!modes->saw_escape)
        return;
    buf_add_text(out, ALWAYS_RESET);
    for (size_t i = 0; i < COUNT_OF(other_modes); i++)
        if (modes->used & 1U << i)
            buf_add_text(out, other_modes[i].reset);
    add_private(modes, true, out);
}

void modes_add_return(const struct modes *modes, struct buf *out)
{
    add_private(modes, false, out);
    if (modes->has_keypad)
        buf_add_text(out, "\033=");
}
