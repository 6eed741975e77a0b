/* scribe_stacks.c - sampled stacks, as a module and an offset for each frame. */
#include "source/kernel/scribe.h"

#define FRAMES_MAX 127
#define MODULES_BYTES (16 * KIB) /* for one stack's; frames past that have no module */

struct frame {
	struct module *module; /* NULL if unknown */
	uint64_t offset;
};

struct stack {
	struct frame frames[FRAMES_MAX]; /* leaf first */
	size_t len;
};

static struct frame user_frame(struct scribe *scribe, struct group *group, uint64_t address)
{
	if (!group->maps.is_known)
		tasks_read_maps(&scribe->tasks, group);

	const struct mapping *mapping = maps_find(&group->maps, address);
	if (!mapping)
		return (struct frame){ 0 };
	return (struct frame){ mapping->module, address - mapping->start + mapping->offset };
}

static void resolve(struct scribe *scribe, struct group *group, struct str body,
		    struct stack *stack)
{
	const uint64_t *words = (const uint64_t *)body.text;
	uint64_t context = 0;
	size_t depth = 0; /* within the context */

	for (size_t i = 1; i <= words[0] && stack->len < FRAMES_MAX; i++) {
		if (words[i] >= (uint64_t)PERF_CONTEXT_MAX) {
			context = words[i];
			depth = 0;
			continue;
		}

		/* A return address may lie past the end of the function that made the call. */
		uint64_t address = words[i] - (depth++ > 0);
		struct frame frame = context == (uint64_t)PERF_CONTEXT_KERNEL
					     ? (struct frame){ &scribe->kernel, address }
					     : user_frame(scribe, group, address);
		/* Code without frame pointers has led the walk astray. */
		if (!frame.module && depth > 1 && stack->frames[stack->len - 1].module)
			return;
		stack->frames[stack->len++] = frame;
	}
}

static size_t description_size(const struct module *module)
{
	return KERNEL_FIELDS_MAX + module->path.len + module->build_id.len;
}

/* At most what the stack's modules take in a chunk that has none of them. */
static size_t fit_modules(struct stack *stack)
{
	size_t bytes = 0;

	for (size_t i = 0; i < stack->len; i++) {
		const struct module *module = stack->frames[i].module;
		size_t first = 0;

		while (stack->frames[first].module != module)
			first++;
		if (!module || first < i)
			continue;
		if (bytes + description_size(module) > MODULES_BYTES)
			stack->frames[i].module = NULL;
		else
			bytes += description_size(module);
	}
	return bytes;
}

static uint32_t module_number(struct module *module, struct lane *lane, int64_t ts_ns)
{
	if (module && !lane_knows(lane, &module->name))
		lane_describe(lane, &module->name,
			      &(struct kernel_record){
				      KERNEL_MODULE, ts_ns, .module.inode = module->inode,
				      .texts = { module->path, module->build_id } });
	return module ? module->name.number : 0;
}

void scribe_stack(struct scribe *scribe, const struct scribe_sample *sample)
{
	const struct ring_origin *origin = &sample->origin;
	struct lane *lane = &scribe->lanes[KERNEL_LANE_STACKS];
	struct task *task =
		origin->tid > 0 ? tasks_get(&scribe->tasks, origin->tid, origin->pid) : NULL;
	char packed[FRAMES_MAX * 2 * KERNEL_VARINT_MAX], *at = packed;
	struct stack stack;

	if (!task || !task->group->is_watched)
		return;
	stack.len = 0;
	resolve(scribe, task->group, sample->body, &stack);
	if (!stack.len)
		return;
	lane_reserve(lane,
		     TASK_BYTES_MAX + fit_modules(&stack) + KERNEL_FIELDS_MAX + sizeof(packed));
	for (size_t i = stack.len; i--;) {
		at = varint_put(at, module_number(stack.frames[i].module, lane, origin->ts_ns));
		at = varint_put(at, stack.frames[i].offset);
	}

	uint32_t thread = task_number(task, lane, origin->ts_ns);
	lane_write(lane, &(struct kernel_record){ KERNEL_SAMPLE, origin->ts_ns,
						  .sample = { thread, sample->cpu },
						  .texts = { { packed, at - packed } } });
}
