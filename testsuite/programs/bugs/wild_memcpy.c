/* A packet's own length is trusted, and the copy runs over a pointer. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct peer {
	char payload[32];
	long *received;
	char spare[64];
};

__attribute__((noinline)) void accept_packet(struct peer *peer, const char *packet)
{
	memcpy(peer->payload, packet + 1, packet[0]); /* cause */
}

int main(void)
{
	static const char sent[] = "0 is 48, and so this packet is longer than any payload";
	struct peer *peer = calloc(1, sizeof(*peer));
	long received = 0;
	char packet[80];
	int ends[2];

	peer->received = &received;
	if (pipe(ends) || write(ends[1], sent, sizeof(sent)) < 0 ||
	    read(ends[0], packet, sizeof(packet)) < 0)
		return 1;
	accept_packet(peer, packet);
	printf("%ld\n", ++*peer->received);
	return 0;
}
