/* Signals sent to backtrail itself. Handlers only take note; they do not restart system calls. */
#ifndef BACKTRAIL_CLI_BASE_SIGNALS_H
#define BACKTRAIL_CLI_BASE_SIGNALS_H

#include <signal.h>
#include <stdbool.h>

enum {
	SIGNALLED_STATUS = 128 /* Plus the signal's number, as in the shell. */
};

/* A caught SIGCONT cancels a SIGTSTP that is waiting to be taken. */
void signals_catch(int signal);

/* Whether SIGNAL has come since it was last taken. SENDER may be NULL. */
bool signals_take(int signal, siginfo_t *sender);

/* Whether SIGINT is waiting to be taken, or we are asked to end. */
bool signals_interrupted(void);

/* SIGHUP or SIGTERM if one is waiting to be taken, else 0. */
int signals_ending(void);

/* Readable after any caught signal, until signals_drain(). It closes the race with poll(). */
int signals_fd(void);
void signals_drain(void);

/* Lets a caught signal have the effect that it would have had: SIGTSTP suspends us. */
void signals_raise_uncaught(int signal);

/* Gives every signal the disposition that we started with. For a child, before exec. */
void signals_restore(void);

#endif
