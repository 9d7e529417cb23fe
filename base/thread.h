/* Threads that leave every signal to the event loop. */
#pragma once

#include <pthread.h>
#include <signal.h>

/* Returns 0 or -errno. */
static inline int thread_start(pthread_t *thread, void *(*run)(void *context), void *context)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int code = pthread_create(thread, NULL, run, context);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return -code;
}
