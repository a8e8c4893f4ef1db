/* The front end that answers libbacktrail's requests for values: see value_protocol.h. */
#ifndef BACKTRAIL_CLI_VALUE_SERVER_H
#define BACKTRAIL_CLI_VALUE_SERVER_H

/* Serves until the library hangs up. Returns the exit status. */
int value_server_run(void);

#endif
