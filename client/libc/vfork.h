/* vfork.h - tells the child of a vfork() from its parent. The child runs in the parent's memory,
 * as the very thread that made it, but with descriptors of its own: it must stay out of libweft. */
#pragma once
#include <stdbool.h>

/* Not 0 while this thread may be such a child. */
extern __thread __attribute__((tls_model("initial-exec"), visibility("hidden"))) int vfork_doubts;

bool vfork_ask_kernel(void);
/* Returns libc's vfork(). Not static, or link-time optimisation could hide it from the assembly. */
void *vfork_expect_child(void);

static inline bool vfork_is_child(void)
{
	return __builtin_expect(vfork_doubts, 0) && vfork_ask_kernel();
}
