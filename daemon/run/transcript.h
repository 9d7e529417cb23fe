/* A call's stdout and stderr, kept in bounded memory, with the order in which they came. */
#pragma once

#include "daemon/call/result.h"
#include "daemon/run/capture.h"
#include "daemon/run/terminal.h"

/* A zeroed struct with `cap` set is empty. */
struct transcript {
    size_t cap;                /* bytes of both streams together that the result keeps */
    struct capture streams[2]; /* stdout, then stderr */
    /* The streams take turns, and stdout has the first. Each finished turn has its stream's length
     * at that time here. */
    uint64_t *turn_ends;
    size_t turn_count;

    bool as_terminal; /* the result is to have what a terminal would show */
    /* Set at the first control character, or past the cap. From then on, `streams` get what the
     * terminals show, and `exact` the bytes that came. */
    bool uses_terminals;
    struct terminal terminals[2];
    struct capture exact[2];
    bool stderr_came_last;
};

/* For an empty transcript whose stdout is a real terminal's. */
void transcript_use_tty(struct transcript *transcript);
void transcript_add(struct transcript *transcript, bool is_stderr, const char *data, size_t length);
/* Bytes that came, kept or not. */
uint64_t transcript_length(const struct transcript *transcript);
/* Whether transcript_write() would give a stream that has the text. */
bool transcript_shows(const struct transcript *transcript, const char *text);
/* Fills in the result's output, and adds a breach if some was left out. */
void transcript_write(struct transcript *transcript, struct result *result);
/* Empties it for the rest of the same streams, which may go on inside an escape sequence. */
void transcript_restart(struct transcript *transcript);
void transcript_free(struct transcript *transcript);
