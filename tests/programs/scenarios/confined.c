/* confined.c - scenarios under seccomp and resource limits. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <weft.h>

#include "scenario.h"

#define CALLS_MAX 64

/* `calls` are numbers, up to a NULL or a "--". Returns what follows that. */
static char **filter(char **calls, uint32_t for_those, uint32_t for_others)
{
	struct sock_filter code[2 * CALLS_MAX + 2] = { BPF_STMT(
		BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)) };
	unsigned short len = 1;

	for (; *calls && strcmp(*calls, "--") != 0 && len < 2 * CALLS_MAX; calls++) {
		code[len++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ, number(*calls), 0, 1);
		code[len++] = (struct sock_filter)BPF_STMT(BPF_RET, for_those);
	}
	code[len++] = (struct sock_filter)BPF_STMT(BPF_RET, for_others);
	REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
	REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ len, code }) == 0);
	return calls + 1;
}

/* Makes every kind of call, and as many spans as it hears. It needs only read() and write(). */
static void obey(void)
{
	say("ok");
	for (long count; (count = hear()) >= 0; say("ok")) {
		errno = EDOM;
		weft_chain chain = weft_chain_begin();
		if (count == 10)
			weft_thread_name("confined");
		WEFT_METADATA("count", count);
		WEFT_HIT("round");
		weft_trigger("round");
		while (count-- > 0) {
			WEFT_SCOPE("app", "work");
		}
		weft_chain_end(chain);
		REQUIRE(errno == EDOM);
	}
}

SCENARIO(obeys)
{
	obey();
}

/* CALL...: any other kills it. */
SCENARIO(allows_only)
{
	filter(args, SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS);
	obey();
}

/* CALL...: these fail with EPERM. */
SCENARIO(denies)
{
	filter(args, SECCOMP_RET_ERRNO | EPERM, SECCOMP_RET_ALLOW);
	obey();
}

/* WHEN: "before" or "after" its first event. Says how much memory is locked. */
SCENARIO(locks_memory)
{
	if (!strcmp(args[0], "after"))
		WEFT_INSTANT("app", "unlocked");
	REQUIRE(mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
	WEFT_INSTANT("app", "locked");
	say("%ld", own_status("VmRSS"));
}

SCENARIO(tells_if_secure)
{
	WEFT_INSTANT("app", "traced");
	say("%lu", getauxval(AT_SECURE));
}
