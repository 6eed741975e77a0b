#include "source/kernel/ring.h"

#include <errno.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/units.h"

#define FORMAT_LOST (1u << 4) /* PERF_FORMAT_LOST, from Linux 6.0 on */
#define RING_BYTES_MIN (64 * KIB)
#define ALL_CPUS_BYTES (64 * MIB)

static int open_event(struct perf_event_attr attr, const struct ring_plan *plan, uint32_t cpu)
{
	attr.size = sizeof(attr);
	attr.sample_type |=
		PERF_SAMPLE_TIME | (attr.sample_type & PERF_SAMPLE_RAW ? 0 : PERF_SAMPLE_TID);
	attr.sample_id_all = attr.use_clockid = true;
	attr.clockid = CLOCK_MONOTONIC; /* tracepoints refuse CLOCK_BOOTTIME */
	attr.inherit = attr.disabled = attr.enable_on_exec = plan->pid != RING_HOST;
	attr.read_format = FORMAT_LOST;
	for (;;) {
		int fd = (int)syscall(SYS_perf_event_open, &attr, plan->pid, cpu, -1,
				      PERF_FLAG_FD_CLOEXEC);

		if (fd >= 0 || errno != EINVAL || !(attr.read_format || attr.build_id))
			return fd < 0 ? -errno : fd;
		/* An older kernel: do without the newest of what was asked for. */
		attr.build_id &= attr.read_format != 0;
		attr.read_format = 0;
	}
}

static int add_tracepoint(struct ring *ring, const struct ring_plan *plan, uint64_t id)
{
	struct perf_event_attr attr = plan->attr;

	attr.type = PERF_TYPE_TRACEPOINT;
	attr.config = id;
	attr.sample_period = 1;
	attr.exclude_kernel = false;

	int fd = open_event(attr, plan, ring->cpu);
	if (fd < 0)
		return fd;
	ring->tracepoints[ring->tracepoint_count++] = fd;
	return ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, watch_fd(ring->watch)) < 0 ? -errno : 0;
}

static int add_tracepoints(struct ring *ring, const struct ring_plan *plan)
{
	int r = 0;

	for (size_t i = 0; r == 0 && ring->page && i < RING_TRACEPOINTS_MAX && plan->tracepoints[i];
	     i++)
		r = add_tracepoint(ring, plan, plan->tracepoints[i]);
	return r;
}

/* The kernel makes this folder anew each time that the CPU comes online. Asking the event itself
 * would interrupt that CPU, however idle or isolated it is. */
static uint64_t cpu_life(uint32_t cpu)
{
	char path[64];
	struct stat info;

	snprintf(path, sizeof(path), "/sys/devices/system/cpu/cpu%u/topology", cpu);
	return stat(path, &info) == 0 ? info.st_ino : 0;
}

/* Returns -ENOBUFS if that much memory may not be locked, and -ENODEV if the CPU is offline. */
static int map_ring(struct ring *ring, const struct ring_plan *plan)
{
	struct perf_event_attr attr = plan->attr;
	size_t page = getpagesize();
	uint64_t life = cpu_life(ring->cpu);

	attr.watermark = true;
	attr.wakeup_watermark = plan->is_urgent ? 1 : plan->bytes / 8;

	int fd = open_event(attr, plan, ring->cpu);
	if (fd < 0)
		return fd;
	ring->watch = watch_new(plan->loop, fd, plan->ready, plan->context);
	if (!ring->watch)
		return -EMFILE;

	void *memory = mmap(NULL, page + plan->bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (memory == MAP_FAILED)
		return errno == EPERM || errno == ENOMEM ? -ENOBUFS : -errno;
	ring->cpu_life = life;
	ring->kind = plan->kind;
	ring->origin_size =
		attr.sample_type & PERF_SAMPLE_RAW ? sizeof(int64_t) : sizeof(struct ring_origin);
	ring->page = memory;
	ring->data = (char *)memory + page;
	ring->size = plan->bytes;
	return 0;
}

static int map_rings(struct rings *rings, size_t cpus)
{
	bool has_any = false;

	rings->items = mem_zero(cpus * sizeof(*rings->items));
	while (rings->len < cpus) {
		struct ring *ring = &rings->items[rings->len];

		ring->cpu = rings->len++;

		int r = map_ring(ring, &rings->plan);
		if (r < 0 && (r != -ENODEV || ring->watch))
			return r;
		has_any |= r == 0;
	}
	return has_any ? 0 : -ENODEV;
}

int rings_open(struct rings *rings, const struct ring_plan *plan)
{
	size_t cpus = sysconf(_SC_NPROCESSORS_CONF), *bytes = &rings->plan.bytes;
	size_t online = sysconf(_SC_NPROCESSORS_ONLN);
	int r;

	rings->plan = *plan;
	while (*bytes * (plan->pid == RING_HOST ? online : cpus) > ALL_CPUS_BYTES &&
	       *bytes > RING_BYTES_MIN)
		*bytes /= 2;
	while ((r = map_rings(rings, cpus)) == -ENOBUFS && *bytes > RING_BYTES_MIN) {
		rings_close(rings);
		*bytes /= 2;
	}
	for (size_t i = 0; r == 0 && i < rings->len; i++)
		r = add_tracepoints(&rings->items[i], plan);
	if (r < 0)
		rings_close(rings);
	return r;
}

/* Whoever closes a tracepoint's last descriptor waits a tenth of a second for the kernel. These are
 * left in flight on a socket that only its own queue refers to, so the kernel does that itself. */
static void hand_back(struct ring *ring)
{
	int fds[RING_TRACEPOINTS_MAX + 1], pair[2];
	size_t count = ring->tracepoint_count, size = (count + 1) * sizeof(*fds);
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(fds))] = "";
	struct msghdr message = { .msg_control = control, .msg_controllen = CMSG_SPACE(size) };
	struct cmsghdr *header = CMSG_FIRSTHDR(&message);

	if (socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, pair) < 0)
		return;
	memcpy(fds, ring->tracepoints, count * sizeof(*fds));
	fds[count] = pair[1];
	*header = (struct cmsghdr){ CMSG_LEN(size), SOL_SOCKET, SCM_RIGHTS };
	memcpy(CMSG_DATA(header), fds, size);
	sendmsg(pair[0], &message, MSG_DONTWAIT);
	for (size_t i = 0; i < count; i++) {
		ioctl(fds[i], PERF_EVENT_IOC_DISABLE, 0);
		close(fds[i]);
	}
	ring->tracepoint_count = 0;
	close(pair[1]);
	close(pair[0]);
}

static void ring_close(struct ring *ring)
{
	for (size_t i = 0; i < ring->tracepoint_count; i++)
		close(ring->tracepoints[i]);
	if (ring->page)
		munmap(ring->page, getpagesize() + ring->size);
	watch_close(&ring->watch);
	*ring = (struct ring){ ring->cpu };
}

void rings_close(struct rings *rings)
{
	struct ring *last = NULL;

	for (size_t i = 0; i < rings->len; i++) {
		struct ring *ring = &rings->items[i];

		if (!last && ring->tracepoint_count)
			last = ring;
		else
			ring_close(ring);
	}
	if (last) {
		hand_back(last);
		ring_close(last);
	}
	free(rings->items);
	rings->items = NULL;
	rings->len = 0;
}

/* A watch on a process goes with it to any CPU. */
bool ring_is_stale(const struct rings *rings, const struct ring *ring)
{
	return rings->plan.pid == RING_HOST && ring->cpu_life != cpu_life(ring->cpu);
}

bool ring_reopen(const struct rings *rings, struct ring *ring)
{
	ring_close(ring);
	if (map_ring(ring, &rings->plan) < 0 || add_tracepoints(ring, &rings->plan) < 0)
		ring_close(ring);
	return ring->page;
}

void ring_begin(struct ring *ring)
{
	/* Acquire: pairs with the kernel's store of the head, after the records before it. */
	ring->head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
}

const struct perf_event_header *ring_take(struct ring *ring)
{
	static uint64_t whole[(UINT16_MAX + 1) / sizeof(uint64_t)];
	const struct perf_event_header *header = ring_at(ring, ring->tail);
	size_t before_end = ring->data + ring->size - (const char *)header;

	ring->tail += header->size;
	if (LIKELY(header->size <= before_end))
		return header;
	memcpy(mempcpy(whole, header, before_end), ring->data, header->size - before_end);
	return (const struct perf_event_header *)whole;
}

void ring_end(struct ring *ring)
{
	uint64_t old_tail = ring->page->data_tail;

	/* Release: the kernel may overwrite what lies before the tail as soon as it sees it. */
	__atomic_store_n(&ring->page->data_tail, ring->tail, __ATOMIC_RELEASE);
	ring->may_have_lost |=
		__atomic_load_n(&ring->page->data_head, __ATOMIC_RELAXED) - old_tail >
		ring->size / 2;
}

static uint64_t ask_lost(int fd)
{
	uint64_t values[2];

	return read(fd, values, sizeof(values)) == sizeof(values) ? values[1] : 0;
}

/* The kernel tells of a loss only with the next record that fits, and there may never be one. */
uint64_t ring_newly_lost(struct ring *ring, uint64_t told)
{
	uint64_t before = ring->lost_counted, asked = 0;

	if (ring->may_have_lost) {
		asked = ask_lost(watch_fd(ring->watch));
		for (size_t i = 0; i < ring->tracepoint_count; i++)
			asked += ask_lost(ring->tracepoints[i]);
	}
	ring->may_have_lost = false;
	ring->lost_told += told;
	ring->lost_counted = MAX(before, MAX(asked, ring->lost_told));
	return ring->lost_counted - before;
}
