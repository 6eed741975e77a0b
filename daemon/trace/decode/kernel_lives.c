#include "trace/decode/kernel_lives.h"

#define LIFE_KEY 0x6c69666573 /* scopes the ids of these async spans */

struct traced {
	struct traced *earlier;
	struct process *process;
	int64_t first_ns;
};

/* One pid from fork to exit. A traced program that calls exec is several processes in one life. */
struct life {
	struct life *earlier;
	int32_t pid, parent_pid;
	int64_t born_ns, died_ns;
	struct process *own; /* made here, since it wrote nothing itself */
	struct process *latest;
	int64_t described_ns;
	struct str name;
	/* Its span, if it has one. */
	bool has_span, is_truncated;
	unsigned events;
	int64_t start_ns, end_ns; /* the latter is 0 if it goes on */
	struct str command, program;
};

static void *allocate(struct lives *lives, size_t size)
{
	return ARRAY_PUSH(lives->owned, mem_zero(size));
}

static int64_t time_of(uint64_t ns)
{
	return (int64_t)MIN(ns, TIME_LIMIT);
}

static void update(struct lives *lives, struct str *kept, struct str text)
{
	if (!str_equal(*kept, text))
		*kept = trace_keep(lives->input->trace, text);
}

void lives_add_traced(struct lives *lives, struct process *process, int64_t first_ns)
{
	struct traced *traced = map_get(&lives->traced, process->real_pid, 0);

	if (!traced || traced->process != process) {
		struct traced *earlier = traced;

		traced = allocate(lives, sizeof(*traced));
		*traced = (struct traced){ earlier, process, first_ns };
		map_put(&lives->traced, process->real_pid, 0, traced);
	}
	traced->first_ns = MIN(traced->first_ns, first_ns);
}

/* A birth is unknown to a daemon that began to look later, though an earlier one may have seen it.
 */
static struct life *life_of(struct lives *lives, const struct kernel_record *thread)
{
	int32_t pid = (int32_t)thread->thread.pid;
	int64_t born_ns = time_of(thread->thread.born_ns);
	struct life *latest = map_get(&lives->by_pid, pid, 0), *life;

	for (life = latest; life; life = life->earlier)
		if (life->born_ns == born_ns ||
		    (!born_ns && life->born_ns <= thread->ts_ns && thread->ts_ns <= life->died_ns))
			return life;
	life = allocate(lives, sizeof(*life));
	*life = (struct life){ latest, pid, .born_ns = born_ns, .died_ns = TIME_NEVER };
	map_put(&lives->by_pid, pid, 0, life);
	return ARRAY_PUSH(lives->all, life);
}

void lives_add(struct lives *lives, const struct kernel_record *thread,
	       const struct kernel_record *record)
{
	struct life *life = life_of(lives, thread);

	life->has_span = true;
	life->end_ns = 0;
	life->events += kernel_shapes[record->kind].events;
	life->start_ns = MIN(time_of(record->life.start_ns), record->ts_ns);
	update(lives, &life->command, record->texts[0]);
	update(lives, &life->program, record->texts[1]);
	if (record->kind != KERNEL_EXIT)
		return;
	life->is_truncated = record->life.last_seen_ns;
	life->end_ns = life->is_truncated ? MAX(time_of(record->life.last_seen_ns), life->start_ns)
					  : record->ts_ns;
	life->died_ns = life->is_truncated ? TIME_NEVER : record->ts_ns;
}

/* The first to write after the exec at `image_ns`, or else the one that was there before it. */
static struct process *find_traced(struct lives *lives, const struct life *life, int64_t image_ns)
{
	const struct traced *traced = map_get(&lives->traced, life->pid, 0);
	struct process *found = NULL;

	for (; traced && traced->first_ns >= image_ns; traced = traced->earlier)
		if (traced->first_ns <= life->died_ns)
			found = traced->process;
	return found || !traced || traced->process->end_ns < image_ns ? found : traced->process;
}

static struct process *process_of(struct lives *lives, const struct kernel_record *thread)
{
	struct life *life = life_of(lives, thread);
	int64_t image_ns = time_of(MAX(thread->thread.image_ns, thread->thread.born_ns));
	struct process *process = find_traced(lives, life, image_ns);

	/* With no exec on record, it is the latest that had begun. */
	for (const struct traced *traced = map_get(&lives->traced, life->pid, 0);
	     traced && !image_ns; traced = traced->earlier) {
		if (traced->first_ns <= thread->ts_ns) {
			if (traced->process->end_ns >= thread->ts_ns)
				process = traced->process;
			break;
		}
	}
	if (!process && !life->own) {
		life->own = input_new_process(lives->input, life->pid);
		life->own->end_ns = life->died_ns;
	}
	process = process ? process : life->own;
	if (thread->ts_ns >= life->described_ns) {
		life->described_ns = thread->ts_ns;
		life->latest = process;
		life->parent_pid = (int32_t)thread->thread.parent_pid;
		update(lives, &life->name, thread->texts[1]);
		if (process == life->own || !process->name.len)
			process->name = life->name;
		if (!process->parent_pid)
			process->parent_pid = life->parent_pid;
	}
	return process;
}

struct track *lives_track(struct lives *lives, const struct kernel_record *thread)
{
	struct process *process = process_of(lives, thread);
	uint32_t inner_tid = thread->thread.inner_tid;
	struct track *track =
		inner_tid ? process_find_thread(process, stored_stand_in_tid(inner_tid)) : NULL;

	if (!track)
		track = process_thread(process, (int32_t)thread->thread.tid);
	track->real_tid = (int32_t)thread->thread.tid;

	int64_t *named_ns = map_get(&lives->named, track->index, 0);

	if (!named_ns && !track->name.len)
		map_put(&lives->named, track->index, 0,
			named_ns = allocate(lives, sizeof(*named_ns)));
	if (named_ns && thread->ts_ns >= *named_ns) {
		*named_ns = thread->ts_ns;
		update(lives, &track->name, thread->texts[0]);
	}
	return track;
}

static int draw(struct lives *lives, const struct life *life, uint64_t id, struct buf *args)
{
	struct site site = { .level = LEVEL_INFO, .category = STR("process"), .name = life->name };
	struct event event = { .kind = EVENT_ASYNC_BEGIN,
			       .ts_ns = life->start_ns,
			       .track = process_thread(life->latest, life->pid),
			       .site = trace_site(lives->input->trace, &site),
			       .id = id,
			       .key = LIFE_KEY,
			       .lane = STR("process") };

	args->len = 0;
	if (life->command.len)
		args_add_text(args, STR("command"), life->command);
	if (life->program.len)
		args_add_text(args, STR("program"), life->program);
	args_add_int(args, STR("parent_pid"), life->parent_pid);
	if (life->is_truncated)
		args_add(args, &(struct arg){ STR("truncated"), ARG_BOOL, .bits = 1 });
	event.args = buf_str(args);

	int r = input_add(lives->input, &event);
	if (r < 0 || !life->end_ns)
		return r;
	event.kind = EVENT_ASYNC_END;
	event.ts_ns = life->end_ns;
	event.args = STR("");
	return input_add(lives->input, &event);
}

int lives_draw(struct lives *lives)
{
	const struct life *last = NULL;
	struct buf args = { 0 };
	size_t spans = 0;
	int r = 0;

	for (size_t i = 0; i < lives->all.len; i++) {
		if (lives->all.items[i]->has_span) {
			last = lives->all.items[i];
			spans++;
		}
	}
	/* One traced program is no tree, and its trace should hold the spans that it wrote. */
	if (spans == 1 && last->latest != last->own) {
		lives->input->counts.kept -= MIN(last->events, lives->input->counts.kept);
		return 0;
	}
	for (size_t i = 0; r == 0 && i < lives->all.len; i++)
		if (lives->all.items[i]->has_span && lives->all.items[i]->latest)
			r = draw(lives, lives->all.items[i], i + 1, &args);
	buf_free(&args);
	return r;
}

void lives_free(struct lives *lives)
{
	for (size_t i = 0; i < lives->owned.len; i++)
		free(lives->owned.items[i]);
	free(lives->owned.items);
	free(lives->all.items);
	map_free(&lives->traced);
	map_free(&lives->by_pid);
	map_free(&lives->named);
}
