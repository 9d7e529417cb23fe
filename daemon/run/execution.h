/* A call that the executor runs. Only the modules of this folder use it. */
#pragma once

#include "daemon/run/transcript.h"
#include "daemon/workspace/run.h"

enum execution_mode {
    EXECUTION_TOOL,
    EXECUTION_RESOURCE,
    EXECUTION_COPY,
    EXECUTION_BACKGROUND,
    EXECUTION_SHELL, /* these two last as long as the user's command */
    EXECUTION_FORWARD,
    EXECUTION_SERVER, /* it lasts until its input ends */
};

struct execution {
    struct run run;
    enum execution_mode mode;
    struct job *job;           /* NULL while it is queued, and once it has ended */
    struct requests *requests; /* NULL unless its code may call MCP servers */
    struct egress *egress;     /* NULL until its code makes a connection */
    struct transcript output;
    bool has_tty;
    bool is_agent_shell;    /* its caller stays until the end, also of a background command */
    bool lacks_proxy;       /* its sandbox started before the profile allowed any host */
    unsigned pieces_wanted; /* by the worker of a copy or a forward, and not yet given */

    /* For a shell or a server: bytes that its caller may send, and those that the guest has yet to
     * take. */
    size_t keys_allowed;
    size_t keys_untaken;

    struct timer *overdue; /* for an agent's shell: the profile's timeout has passed */

    /* For a background process. */
    struct process *process;
    struct timer *first_answer;
    int questions; /* that it has put to the user, and that are open */
};
