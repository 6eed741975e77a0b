#include "server/stall.h"

#include <signal.h>
#include <stddef.h>
#include <sys/time.h>

#define INTERVAL_US 5000
#define WARY_TICKS 10

static volatile sig_atomic_t has_fired;
static unsigned wary_ticks;

static void on_alarm(int number)
{
	has_fired = number;
}

static void arm(struct timeval first)
{
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_alarm, .sa_flags = SA_RESTART },
		  NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, INTERVAL_US }, first }, NULL);
}

void stall_expect(void)
{
	arm((struct timeval){ 0, INTERVAL_US });
}

/* After one stall the next are cut short at once, for a while. */
void stall_tick(void)
{
	if (!wary_ticks && has_fired) {
		wary_ticks = WARY_TICKS;
		stall_expect();
	} else if (!wary_ticks || !--wary_ticks) {
		arm((struct timeval){ 2, 0 });
		has_fired = 0;
	}
}
