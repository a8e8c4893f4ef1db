/* The protocol numbers signals in its own way, the same on every system. */
#ifndef BACKTRAIL_REMOTE_PROTOCOL_SIGNAL_NUMBER_H
#define BACKTRAIL_REMOTE_PROTOCOL_SIGNAL_NUMBER_H

#include <stdint.h>

unsigned signal_to_protocol(int signal);

/* 0 if Linux has no such signal. */
int signal_from_protocol(uint64_t number);

#endif
