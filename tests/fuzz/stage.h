/* A whole daemon, new for each input, whose clients, guests and servers are played by a script.
 *
 * Each line is a letter, a digit and the rest. The daemon does all that it can before the next.
 *
 *   m  client N calls a method: its name, a space and the params
 *   t  client N calls a tool: its name, a space and the arguments
 *   c  client N sends the line as it is
 *   b  client N sends a block
 *   h  client N hangs up
 *   O E U Q P D N W V L
 *      a frame from the guest of call N, of the types from FRAME_STDOUT on
 *   k  the guest of call N dies
 *   w  server N, which is an HTTP server or the far end of a tunnel, sends the bytes
 *   r  server N answers with status 200 and this JSON, and hangs up
 *   x  server N hangs up
 *
 * Calls and servers are counted among the open ones, from 0 for the newest. In frames, blocks and
 * what servers send, a tab stands for a newline, "^" for CRLF and "`" for 40 KiB of letters. From
 * an HTTP server, "~" stands for STAGE_SECRET, which is $TOKEN in the daemon's environment. From a
 * client, "$" stands for the id or the requestState of the latest question.
 *
 * Of any script, this holds. What the daemon sends is well formed. It answers each request once.
 * It then stops, and leaves no event, descriptor or running call behind.
 *
 * To see what a script does, run the fuzzer on its file with STAGE_TRACE=1. */
#pragma once

#include "proto/frame.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/outside.h"

#define STAGE_SECRET "k3y/Zq+81%xw"

/* The functions, which are optional, check what else must hold. */
struct play {
    const char *config;
    const char *opening; /* lines that come before the input */
    const char *folder;  /* in fuzz_folder(): it is made, and a hello may name it */
    /* Takes a line with any other letter. */
    void (*act)(char letter, size_t number, const char *text, size_t length);
    /* After the script, ends something that the daemon would wait for. False if nothing is left. */
    bool (*end_one)(void);
    void (*from_guest)(const struct frame *frame);
    void (*to_guest)(const struct frame *frame, const struct json *message);
    void (*to_client)(const struct json *message);
    /* All that an HTTP server has been sent so far. */
    void (*to_web)(const struct buf *received);
    void (*look_up)(struct destination *place);
    void (*connect)(const struct address *address, uint16_t port);
};

void stage_play(const struct play *play, const char *script, size_t size);
/* For those functions: the one number that this query of the audit gives. */
int64_t stage_ask_audit(const char *query);
