/* What a person can answer to a question, or why there is no answer. */
#pragma once

enum approval_answer {
    APPROVAL_PENDING,
    APPROVAL_NO,
    APPROVAL_ONCE,      /* for this call */
    APPROVAL_WORKSPACE, /* from now on; only for a host */
    APPROVAL_UNANSWERED,
    APPROVAL_NOT_ASKED, /* there have been too many questions */
};

typedef void approval_answered(void *context, enum approval_answer answer);
