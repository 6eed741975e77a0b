/* arguments.h - finds a program's arguments in a sample of its stack, taken as exec ends.
 * Any thread. The stack starts with their number and addresses, as the System V ABI lays down. */
#pragma once
#include "base/str.h"

/* The stack pointer, as perf_event_attr's sample_regs_user asks for it; 0 where it is not known. */
#if defined(__x86_64__) || defined(__aarch64__)
#include <asm/perf_regs.h>
#endif
#if defined(__x86_64__)
#define ARGUMENTS_REGISTER (1ull << PERF_REG_X86_SP)
#elif defined(__aarch64__)
#define ARGUMENTS_REGISTER (1ull << PERF_REG_ARM64_SP)
#else
#define ARGUMENTS_REGISTER 0
#endif

/* Before the texts come the addresses, also the environment's, and a random gap of up to 8 KiB. */
#define ARGUMENTS_STACK_BYTES 16384

/* `sample` is that register and then the stack, as perf writes them. Lends the arguments, each with
 * its NUL, or their first `limit` bytes and one more. Returns false if the sample lacks some. */
bool arguments_find(struct str sample, size_t limit, struct str *words);
