#include "source/kernel/kernel.h"

#include <stdio.h>
#include <sys/stat.h>

#include "source/kernel/arguments.h"
#include "source/kernel/counters.h"
#include "source/kernel/scribe.h"
#include "trace/heap.h"

#define COUNTED (KERNEL_SOURCE_MEM | KERNEL_SOURCE_IO)
#define FIRST_PID_NAMESPACE 0xeffffffc /* its inode */
/* One command can afford more than a host that is always recorded. The rates are prime, so as not
 * to fall into step with a program's own timers. */
#define COMMAND_SAMPLE_HZ 997
#define HOST_SAMPLE_HZ 97
#define COMMAND_POLL_MS 20
#define HOST_POLL_MS 1000

struct session {
	struct kernel *kernel;
	pid_t pid; /* as in struct ring_plan */
	struct rings rings[RING_KINDS];
	struct scribe scribe;
	struct counters counters;
	struct heap heap;
	uv_timer_t poll, retry;
	unsigned open_timers;
};

static void drain(void *context);

static void on_retry(uv_timer_t *timer)
{
	drain(timer->data);
}

static void offer(struct session *session, struct ring *ring, int64_t until_ns)
{
	int64_t ts_ns;

	if (ring_peek(ring, &ts_ns) && ts_ns <= until_ns)
		heap_push(&session->heap, (struct heap_entry){ ts_ns, ring->kind, ring });
}

#define for_each_ring(ring, session)                                                           \
	for (struct rings *set = (session)->rings; set < (session)->rings + RING_KINDS; set++) \
		for (struct ring *ring = set->items; (ring) && (ring) < set->items + set->len; \
		     (ring)++)                                                                 \
			if ((ring)->page)

/* In order of time, since a thread may be forked on one CPU and run on the next. The clock is read
 * before the rings: whatever led to a record from before then is in its own ring by then. */
static void drain(void *context)
{
	struct session *session = context;
	struct scribe *scribe = &session->scribe;
	int64_t monotonic_ns = units_now_ns(CLOCK_MONOTONIC);
	int64_t now_ns =
		clock_from_monotonic(pages_clock(session->kernel->store->pages), monotonic_ns);
	int64_t until_ns = monotonic_ns - scribe->namespace_ns;

	scribe->clock_offset_ns = now_ns - until_ns;
	for_each_ring(ring, session)
	{
		ring_begin(ring);
		offer(session, ring, until_ns);
	}
	while (session->heap.len) {
		struct heap_entry first = heap_pop(&session->heap);
		int64_t rival_ns = session->heap.len ? session->heap.items[0].major : until_ns;
		int64_t ts_ns = first.major;

		do
			scribe_take(scribe, first.value, ts_ns);
		while (ring_peek(first.value, &ts_ns) && ts_ns <= rival_ns);
		offer(session, first.value, until_ns);
	}

	bool is_behind = false;
	for_each_ring(ring, session)
	{
		ring_end(ring);
		scribe_count_lost(scribe, ring, 0, until_ns);
		is_behind |= ring->kind == RING_TASKS && ring->tail != ring->head;
	}
	if (tasks_read_commands(&scribe->tasks, now_ns) || is_behind)
		uv_timer_start(&session->retry, on_retry, 1, 0);
}

static void on_poll(uv_timer_t *timer)
{
	struct session *session = timer->data;

	drain(session);
	counters_poll(&session->counters, false);
}

static const char *reason(int error)
{
	switch (-error) {
	case EACCES:
	case EPERM:
		return "the kernel does not allow it (run as root, or give weftd CAP_PERFMON and "
		       "set kernel.perf_event_paranoid to 2 or less)";
	case ENOBUFS:
		return "too little memory may be locked (raise 'ulimit -l')";
	case ELIBACC:
		return "libtraceevent is missing (install it, and build weft with it)";
	case ENOMEDIUM:
		return "tracefs cannot be read (run as root, or let weftd read /sys/kernel/tracing)";
	case EXDEV:
		return "weftd is in a pid namespace (run it on the host)";
	case EMFILE:
	case ENFILE:
		return "there are too few descriptors (raise 'ulimit -n')";
	default:
		return "this kernel does not offer it (use Linux 5.3 or later, with perf events)";
	}
}

static struct ring_plan plan_for(struct session *session, enum ring_kind kind, size_t bytes)
{
	return (struct ring_plan){ .kind = kind,
				   .attr = { .type = PERF_TYPE_SOFTWARE,
					     .config = PERF_COUNT_SW_DUMMY,
					     .exclude_kernel = true,
					     .exclude_hv = true },
				   .pid = session->pid,
				   .bytes = bytes,
				   .loop = session->kernel->loop,
				   .ready = drain,
				   .context = session };
}

/* Only a watch on the whole host sees what outsiders and interrupts do to a command. */
static int open_tasks(struct session *session, struct rings *rings)
{
	struct ring_plan plan = plan_for(session, RING_TASKS, 256 * KIB);

	plan.is_urgent = true; /* a command line can be read only while its process lives */
	plan.attr.task = plan.attr.comm = plan.attr.comm_exec = true;
	plan.attr.mmap = plan.attr.mmap2 = plan.attr.build_id = true;

	int r = rings_open(rings, &plan);
	if (r == 0 || !session->kernel->root)
		return r;
	session->pid = plan.pid = session->kernel->root;
	session->scribe.tasks.sees_only_tree = true;
	return rings_open(rings, &plan);
}

static int open_tracepoints(struct session *session, struct rings *rings, struct ring_plan plan,
			    uint64_t sample_type)
{
	if (session->pid != RING_HOST)
		return -EACCES;

	plan.attr.sample_type = sample_type;

	int r = scribe_find_tracepoints(&session->scribe, plan.kind, plan.tracepoints);
	if (r < 0)
		return r == -ELIBACC || r == -EPROTO ? r : -ENOMEDIUM;
	return rings_open(rings, &plan);
}

static int open_sched(struct session *session, struct rings *rings)
{
	struct kernel *kernel = session->kernel;
	struct ring_plan plan =
		plan_for(session, RING_SCHED, session->pid == RING_HOST ? 4 * MIB : 2 * MIB);
	struct stat info;
	/* Tracepoints give the host's numbers, which mean nothing in another namespace. */
	bool is_nested =
		stat("/proc/self/ns/pid", &info) == 0 && info.st_ino != FIRST_PID_NAMESPACE;
	int r = is_nested ? -EXDEV : open_tracepoints(session, rings, plan, PERF_SAMPLE_RAW);

	if (r == 0)
		return 0;
	snprintf(kernel->shortfall, sizeof(kernel->shortfall),
		 "recording switches without wake-ups or disk waits: %s", reason(r));
	plan.attr.context_switch = true;
	return rings_open(rings, &plan);
}

static int open_irq(struct session *session, struct rings *rings)
{
	return open_tracepoints(session, rings, plan_for(session, RING_IRQ, MIB), PERF_SAMPLE_RAW);
}

/* A new program's stack has its arguments, and a sample of it outlasts the shortest process.
 * Without one they are read from /proc, so a failure here is none of the source's. */
static int open_execs(struct session *session, struct rings *rings)
{
	struct ring_plan plan = plan_for(session, RING_EXECS, MIB);

	plan.attr.sample_regs_user = ARGUMENTS_REGISTER;
	plan.attr.sample_stack_user = ARGUMENTS_STACK_BYTES;
	if (plan.attr.sample_regs_user)
		open_tracepoints(session, rings, plan,
				 PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER);
	return 0;
}

static int open_stacks(struct session *session, struct rings *rings)
{
	struct ring_plan plan = plan_for(session, RING_STACKS, 512 * KIB);

	plan.attr.config = PERF_COUNT_SW_CPU_CLOCK;
	plan.attr.sample_period =
		NS_PER_S / (session->kernel->root ? COMMAND_SAMPLE_HZ : HOST_SAMPLE_HZ);
	plan.attr.sample_type = PERF_SAMPLE_CALLCHAIN;
	plan.attr.exclude_idle = true;
	plan.attr.exclude_kernel = false;
	if (rings_open(rings, &plan) == 0)
		return 0;
	plan.attr.exclude_kernel = plan.attr.exclude_callchain_kernel = true;
	return rings_open(rings, &plan);
}

/* The largest comes late and makes do with the memory that is left; the dispensable one, last. */
static const struct opener {
	enum ring_kind kind;
	unsigned sources; /* that need it */
	int (*open)(struct session *session, struct rings *rings);
} openers[] = {
	{ RING_TASKS, ~0u, open_tasks },
	{ RING_IRQ, KERNEL_SOURCE_IRQ, open_irq },
	{ RING_STACKS, KERNEL_SOURCE_STACKS, open_stacks },
	{ RING_SCHED, KERNEL_SOURCE_SCHED, open_sched },
	{ RING_EXECS, KERNEL_SOURCE_SCHED, open_execs },
};

static bool open_rings(struct session *session, unsigned sources)
{
	struct kernel *kernel = session->kernel;

	for (const struct opener *opener = openers; opener < openers + COUNT_OF(openers);
	     opener++) {
		struct rings *rings = &session->rings[opener->kind];
		int r = opener->sources & sources && !rings->len ? opener->open(session, rings) : 0;

		if (r < 0) {
			snprintf(kernel->failure, sizeof(kernel->failure),
				 "cannot record the kernel's %s: %s",
				 kernel_sources_text(opener->sources & sources).text, reason(r));
			return false;
		}
	}
	return true;
}

static struct session *session_new(struct kernel *kernel)
{
	struct session *session = MEM_NEW(struct session);

	session->kernel = kernel;
	session->pid = RING_HOST;
	session->scribe.tasks.root = kernel->root;
	session->scribe.hides_outsiders = kernel->hides_outsiders;
	scribe_init(&session->scribe, kernel->store);
	session->counters = (struct counters){ &session->scribe.tasks,
					       &session->scribe.lanes[KERNEL_LANE_COUNTERS] };
	uv_timer_init(kernel->loop, &session->poll);
	uv_timer_init(kernel->loop, &session->retry);
	session->poll.data = session->retry.data = session;
	session->open_timers = 2;
	return session;
}

static void on_timer_closed(uv_handle_t *handle)
{
	struct session *session = handle->data;

	if (!--session->open_timers)
		free(session);
}

static void session_free(struct session *session)
{
	scribe_free(&session->scribe);
	free(session->heap.items);
	uv_close((uv_handle_t *)&session->poll, on_timer_closed);
	uv_close((uv_handle_t *)&session->retry, on_timer_closed);
}

/* Closes what `kernel->sources` does not need, and tells the rest what is on. */
static void settle(struct kernel *kernel)
{
	struct session *session = kernel->session;
	struct scribe *scribe = &session->scribe;
	bool has_sched = kernel->sources & KERNEL_SOURCE_SCHED;
	uint64_t poll_ms = kernel->root ? COMMAND_POLL_MS : HOST_POLL_MS;

	for (size_t i = 0; i < COUNT_OF(openers); i++)
		if (!(openers[i].sources & kernel->sources))
			rings_close(&session->rings[openers[i].kind]);
	if (!has_sched)
		*kernel->shortfall = '\0';
	scribe->has_half_switches = has_sched && session->pid != RING_HOST;
	tasks_keep_lives(&scribe->tasks, has_sched ? &scribe->lanes[KERNEL_LANE_LIVES] : NULL);
	scribe_keep_maps(scribe, kernel->sources & KERNEL_SOURCE_STACKS);
	session->counters.sources = kernel->sources & COUNTED;
	uv_timer_stop(&session->poll);
	if (session->counters.sources) {
		counters_poll(&session->counters, true);
		uv_timer_start(&session->poll, on_poll, poll_ms, poll_ms);
	}
	if (!kernel->sources) {
		session_free(session);
		kernel->session = NULL;
	}
}

bool kernel_set(struct kernel *kernel, unsigned sources)
{
	if (!sources && !kernel->session)
		return true;
	if (!kernel->session)
		kernel->session = session_new(kernel);
	kernel_flush(kernel);

	bool opened = open_rings(kernel->session, sources);
	if (opened)
		kernel->sources = sources;
	settle(kernel);
	return opened;
}

void kernel_flush(struct kernel *kernel)
{
	if (!kernel->session)
		return;
	drain(kernel->session);
	for (size_t i = 0; i < KERNEL_LANES; i++)
		lane_flush(&kernel->session->scribe.lanes[i]);
}

void kernel_recount(struct kernel *kernel)
{
	if (kernel->session)
		kernel->session->counters.is_whole_due = true;
}

static void follow_cpus(struct session *session)
{
	for (struct rings *rings = session->rings; rings < session->rings + RING_KINDS; rings++) {
		for (size_t cpu = 0; cpu < rings->len; cpu++) {
			struct ring *ring = &rings->items[cpu];

			if (!ring_is_stale(rings, ring))
				continue;
			drain(session);
			if (ring_reopen(rings, ring))
				scribe_resume(&session->scribe, ring, units_now_ns(CLOCK_BOOTTIME));
		}
	}
}

void kernel_tick(struct kernel *kernel)
{
	if (!kernel->session)
		return;
	follow_cpus(kernel->session);
	kernel_flush(kernel);
	tasks_tick(&kernel->session->scribe.tasks, units_now_ns(CLOCK_BOOTTIME));
}
