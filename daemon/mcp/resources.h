/* MCP resources: the manual of code mode, and the workspace's files as workspace:///PATH.
 *
 * Reading a file is a call of read_file to the policy and the audit, and listing them one of
 * list_files. Each function answers or refuses the request, now or later. */
#pragma once

#include "daemon/mcp/request.h"

void resources_list(struct request *request, struct json *params);
void resources_list_templates(struct request *request, struct json *params);
void resources_read(struct request *request, struct json *params);
