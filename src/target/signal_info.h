/* Signals by name, and what a debugger does when the program gets one. */
#ifndef BACKTRAIL_TARGET_SIGNAL_INFO_H
#define BACKTRAIL_TARGET_SIGNAL_INFO_H

#include <signal.h>
#include <stdbool.h>

enum {
	SIGNAL_TEXT_SIZE = 48,
};

/* GDB's words: "SIGSEGV" and "Segmentation fault". */
struct signal_text {
	char name[SIGNAL_TEXT_SIZE];
	char description[SIGNAL_TEXT_SIZE];
};

struct signal_policy {
	bool stop;
	bool print;
	bool pass;
};

struct signal_text signal_text(int signal);

/* NAME is in either case, with or without "SIG". 0 if there is no such signal. */
int signal_from_name(const char *name);

struct signal_policy signal_default_policy(int signal);

#endif
