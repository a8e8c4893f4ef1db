/* A connection is closed on a timeout, and an assertion later finds it so. */
#include <assert.h>
#include <stdio.h>

enum state {
	IDLE,
	OPEN,
	CLOSED
};

struct connection {
	int idle_ticks;
	enum state state;
};

__attribute__((noinline)) void tick(struct connection *connection)
{
	if (++connection->idle_ticks == 50)
		connection->state = CLOSED; /* cause */
}

__attribute__((noinline)) void send_text(struct connection *connection, const char *text)
{
	assert(connection->state == OPEN);
	puts(text);
}

int main(void)
{
	struct connection connection = { 0, OPEN };

	send_text(&connection, "hello");
	for (int i = 0; i < 80; i++)
		tick(&connection);
	send_text(&connection, "still there?");
	return 0;
}
