#include "source/kernel/arguments.h"

#include <linux/perf_event.h>

#include "format/scan.h"

/* Both machines with an ARGUMENTS_REGISTER put the low byte first. */
static bool take_word(struct str *bytes, size_t size, uint64_t *word)
{
	*word = 0;
	if (bytes->len < size)
		return false;
	memcpy(word, scan_take(bytes, size).text, size);
	return true;
}

/* The room for the stack is followed by how much of it could be filled. */
static bool take_stack(struct str *sample, struct str *stack)
{
	uint64_t room, filled;

	if (!take_word(sample, sizeof(room), &room) || room > sample->len)
		return false;
	*stack = scan_take(sample, room);
	if (!take_word(sample, sizeof(filled), &filled))
		return false;
	stack->len = MIN(filled, room);
	return true;
}

/* The environment's texts follow the arguments', so the count must be beyond doubt. It is wrong
 * for an x32 program, whose words are narrower than its registers. */
static bool read_table(struct str stack, size_t size, uint64_t *count, uint64_t *first_at)
{
	uint64_t found = 0, address;

	if (!take_word(&stack, size, count) || !take_word(&stack, size, first_at))
		return false;
	for (address = *first_at; address; found++)
		if (!take_word(&stack, size, &address))
			return false;
	return found && found == *count;
}

bool arguments_find(struct str sample, size_t limit, struct str *words)
{
	uint64_t abi, stack_at, count, first_at;
	struct str stack;

	if (!take_word(&sample, sizeof(abi), &abi) || abi == PERF_SAMPLE_REGS_ABI_NONE ||
	    !take_word(&sample, sizeof(stack_at), &stack_at) || !take_stack(&sample, &stack))
		return false;

	size_t size = abi == PERF_SAMPLE_REGS_ABI_32 ? sizeof(uint32_t) : sizeof(uint64_t);
	if (!read_table(stack, size, &count, &first_at) || first_at - stack_at >= stack.len)
		return false;
	scan_take(&stack, first_at - stack_at);
	*words = (struct str){ stack.text, 0 };
	while (count && words->len < stack.len && words->len <= limit)
		count -= !words->text[words->len++];
	return !count || words->len > limit;
}
