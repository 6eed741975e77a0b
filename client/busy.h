/* busy.h - a thread's mark that it is in the middle of something, for its own signal handlers.
 * The mark is the stack address of that work, or 0. Nothing clears it if a handler leaves by
 * longjmp(), so a later call must be able to tell that it is stale. */
#pragma once
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* The fences keep the compiler from moving any of the work outside the mark. */
static inline void busy_set(uintptr_t *mark, uintptr_t stack)
{
	*mark = stack;
	atomic_signal_fence(memory_order_seq_cst);
}

static inline void busy_clear(uintptr_t *mark)
{
	atomic_signal_fence(memory_order_seq_cst);
	*mark = 0;
}

/* Is code at `stack` interrupting the marked work? It then runs deeper, or on its own stack. */
static inline bool busy_is_interrupted(uintptr_t mark, uintptr_t stack)
{
	stack_t alternate;

	return mark && (stack < mark || sigaltstack(NULL, &alternate) < 0 ||
			alternate.ss_flags & SS_ONSTACK);
}
