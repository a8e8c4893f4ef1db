/* The library's end of value_protocol.h: it starts the server, and asks it. */
#ifndef BACKTRAIL_API_VALUE_CLIENT_H
#define BACKTRAIL_API_VALUE_CLIENT_H

#include "replay/api/value_protocol.h"
#include "replay/base/observer.h"

struct value_client;

/* FILE is the recording. It and OBSERVER, which gets the warnings, stay the caller's. */
MUST_CHECK struct bkt_error *value_client_create(int file, const struct observer *observer,
						 struct value_client **ret);

/* Returns once the server has cleaned up. */
void value_client_destroy(struct value_client *client);

/* Appends the reply's bytes to BYTES. If the server has died, the next request starts another. */
MUST_CHECK struct bkt_error *value_client_ask(struct value_client *client,
					      const struct value_request *request,
					      byte_vector *bytes, struct value_reply *ret);

#endif
