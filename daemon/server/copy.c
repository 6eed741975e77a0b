#include "server/copy.h"

#include <sys/mman.h>

#define SLICE_BYTES MIB

struct copy {
	struct list link;
	struct snapshot *snapshot;
	int64_t end_ns;
	void (*done)(void *context, int fd);
	void *context;
};

void copy_cancel(struct copy *copy)
{
	if (!copy)
		return;
	list_remove(&copy->link);
	snapshot_free(copy->snapshot);
	free(copy);
}

static void finish(struct copy *copy)
{
	struct copy ended = *copy;
	int fd = snapshot_finish(copy->snapshot, copy->end_ns);

	copy_cancel(copy);
	ended.done(ended.context, fd);
}

/* The copies take turns, so a small one is not kept waiting by a large one. */
static void on_idle(uv_idle_t *idle)
{
	struct server *server = CONTAINER_OF(idle, struct server, copier);

	if (list_empty(&server->copies)) {
		uv_idle_stop(idle);
		return;
	}

	struct copy *copy = CONTAINER_OF(server->copies.next, struct copy, link);
	list_remove(&copy->link);
	list_append(&server->copies, &copy->link);
	if (snapshot_step(copy->snapshot, SLICE_BYTES))
		finish(copy);
}

int copy_start(struct copy **out, struct server *server, struct snapshot_request request,
	       void (*done)(void *context, int fd), void *context)
{
	struct snapshot *snapshot;
	/* Threads' names cost a read of /proc each, and a live view that wants them reads that
	 * itself. */
	int64_t now_ns =
		server_catch_up(server, request.newest ? POOL_EVERYTHING : POOL_FOR_A_DUMP);

	/* In memory, like the buffer that bounds it: a full disk must not stop a dump to a pipe. */
	request.fd = memfd_create("weft-snapshot", MFD_CLOEXEC);
	int r = request.fd < 0 ? -errno : snapshot_begin(&snapshot, server->store, &request);
	if (r < 0)
		return r;

	struct copy *copy = MEM_NEW(struct copy);
	*copy = (struct copy){ .snapshot = snapshot,
			       .end_ns = recorder_end_ns(&server->recorder, now_ns),
			       .done = done,
			       .context = context };
	list_append(&server->copies, &copy->link);
	uv_idle_start(&server->copier, on_idle);
	if (out)
		*out = copy;
	return 0;
}

void copies_finish(struct server *server)
{
	list_for_each (struct copy, copy, &server->copies, link)
		finish(copy);
}
