/* What sandboxed code can learn about the servers without calling them. */
#pragma once

#include "daemon/codemode/task.h"

/* Answers with the "name", "alias" and "description" of every server, starting none. */
task_operation docs_list_servers;
/* Takes "server", which the run must have named, and answers with those, "cwd" and "tools". */
task_operation docs_describe_server;
/* Answers with the helpers' manual. */
task_operation docs_show_manual;

/* Adds a notice to the run for each invalid server entry or file. */
void docs_report_faults(struct requests *requests);
