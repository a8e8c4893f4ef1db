/* Sends itself a signal, and exits with the number of times that the handler ran. */
#include <signal.h>

static volatile int handled;

static void on_signal(int signal)
{
	handled++;
}

int main(void)
{
	signal(SIGUSR1, on_signal);
	raise(SIGUSR1);
	return handled;
}
