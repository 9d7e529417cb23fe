#include <criterion/criterion.h>
#include <errno.h>
#include <event2/event.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "proto/frame.h"
#include "proto/lines.h"
#include "proto/stream.h"

static void note_id(void *ids, const struct skim *skim)
{
    autojson struct json *id = skim_id(skim);
    json_write(ids, id);
    buf_add_text(ids, skim->is_response ? "r " : " ");
}

Test(skim, finds_only_a_messages_own_id_however_the_line_is_cut)
{
    static const char *const cases[][2] = {
        {"{\"params\":{\"id\":1,\"s\":\"\\\"id\\\":2}\\\\\"},\"method\":\"m\", \"id\" : "
         "\"a,\\\"\"}",
         "\"a,\\\"\" "},
        {"[{\"id\":1,\"method\":\"m\"},{\"method\":\"n\"},{\"result\":{},\"id\":3}]", "1 null 3r "},
        {"{\"id\":{\"id\":1},\"method\":\"m\"}", "null "},
        {"{\"id\":1,\"method\":", ""},
        {"{\"\\u0069d\":4,\"r\\u0065sult\":0}", "4r "},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        size_t length = strlen(cases[i][0]);
        for (size_t cut = 0; cut <= length; cut++) {
            autobuf struct buf ids = {0};
            struct skim skim = {.found = note_id, .context = &ids};
            skim_feed(&skim, cases[i][0], cut);
            skim_feed(&skim, cases[i][0] + cut, length - cut);
            cr_assert_str_eq(buf_text(&ids), cases[i][1], "case %zu cut at %zu", i, cut);
        }
    }
}

Test(lines, one_over_the_limit_is_not_kept_but_its_id_is)
{
    struct lines lines = {.limit = 16};
    struct line line;
    buf_add_text(&lines.pending, "0123456789abcdef\r\n{\"a\":\"");
    cr_assert(lines_next(&lines, &line) && line.length == 16 && !line.overflow);
    for (int i = 0; i < 1000; i++) {
        cr_assert(!lines_next(&lines, &line) && lines.pending.length <= 17);
        buf_add_text(&lines.pending, "xxxxxxx");
    }
    buf_add_text(&lines.pending, "\",\"id\":9}\n \nnext\n");
    cr_assert(lines_next(&lines, &line) && line.overflow);
    autojson struct json *id = skim_id(line.overflow);
    cr_assert_eq(json_int(id, 0), 9);
    cr_assert(lines_next(&lines, &line) && lines_is_blank(&line));
    cr_assert(lines_next(&lines, &line) && line.length == 4 && !line.overflow);
    lines_free(&lines);
}

Test(frame, is_whole_or_waits_or_is_refused)
{
    autobuf struct buf bytes = {0};
    autojson struct json *message = json_new_object();
    json_set_string(message, "a", "\n");
    frame_add(&bytes, FRAME_START, 7, message, "x\ny", 3);

    struct frame frame;
    cr_assert_eq(frame_peek(&bytes, &frame), 1);
    autojson struct json *back = frame_message(&frame);
    cr_assert(frame.type == FRAME_START && frame.call == 7 && json_equal(back, message));
    while (bytes.length) {
        buf_truncate(&bytes, bytes.length - 1);
        cr_assert_eq(frame_peek(&bytes, &frame), 0);
    }
    buf_add_text(&bytes, "Python 3.11\n");
    cr_assert_eq(frame_peek(&bytes, &frame), -EMSGSIZE);
}

static void pause_again(void *stream)
{
    stream_pause(*(struct stream **)stream, true);
}

Test(stream, reads_no_more_until_what_it_holds_has_been_taken)
{
    static const struct stream_handlers handlers = {.received = pause_again};
    int fds[2];
    cr_assert_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, fds), 0);
    struct event_base *loop = event_base_new();
    autobuf struct buf input = {0};
    struct stream *stream = stream_new(loop, fds[0], &input, &handlers, &stream);
    for (int turn = 0; turn < 3; turn++) {
        cr_assert_eq(write(fds[1], "x", 1), 1);
        stream_pause(stream, false);
        event_base_dispatch(loop);
        cr_assert_eq(input.length, 1);
    }
    stream_free(stream);
    close(fds[1]);
    event_base_free(loop);
}
