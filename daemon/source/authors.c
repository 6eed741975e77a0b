#include "source/authors.h"

#include "base/file.h"
#include "source/proc.h"

/* How long ago a process that is already gone may have connected. */
#define GONE_SINCE_NS NS_PER_S

static void forget(struct author *author)
{
	struct map *living = &author->authors->living;

	if (map_get(living, author->process.pid, author->uid) == author)
		map_remove(living, author->process.pid, author->uid);
	watch_close(&author->death);
}

static void author_free(struct author *author, int64_t ended_ns)
{
	forget(author);
	quota_release(&author->charge);
	lines_process_free(&author->process, ended_ns);
	list_remove(&author->link);
	free(author->rows.items);
	free(author);
}

struct author *author_hold(struct author *author)
{
	quota_release(&author->charge);
	author->holds++;
	return author;
}

void author_release(struct author *author)
{
	if (--author->holds)
		return;
	if (author->death)
		quota_force(&author->charge, quota_account(author->authors->quotas, author->uid),
			    QUOTA_CONNECTIONS, 1);
	else
		author_free(author, units_now_ns(CLOCK_BOOTTIME));
}

static void on_death(void *context)
{
	struct author *author = author_hold(context);

	forget(author);
	author_release(author);
}

static struct author *author_new(struct authors *authors, const struct stored_process *process)
{
	struct author *author = MEM_NEW(struct author);

	author->process = (struct lines_process){ emitter_new(authors->emitters, process, true),
						  process->pid };
	author->authors = authors;
	author->uid = process->uid;
	author->identity = process->life;
	list_append(&authors->all, &author->link);
	return author_hold(author);
}

struct author *authors_hold(struct authors *authors, pid_t pid, uid_t uid, int pidfd)
{
	struct stored_process process = {
		.pid = pid, .uid = uid, .life = proc_identity(pidfd), .name = "text.sock"
	};
	struct author *author = map_get(&authors->living, pid, uid);
	bool is_alive = pid && pidfd >= 0 && !proc_has_died(pidfd);

	if (is_alive && author && author->identity == process.life &&
	    !proc_has_died(watch_fd(author->death))) {
		file_close(&pidfd);
		return author_hold(author);
	}
	if (!is_alive) {
		file_close(&pidfd);
		process.began_ns = units_now_ns(CLOCK_BOOTTIME) - GONE_SINCE_NS;
		return author_new(authors, &process);
	}
	proc_describe(&process);
	author = author_new(authors, &process);
	author->death = watch_new(authors->loop, pidfd, on_death, author);
	if (author->death)
		map_put(&authors->living, pid, uid, author);
	return author;
}

struct author *authors_hold_unknown(struct authors *authors, uid_t uid)
{
	struct author *author = map_get(&authors->living, 0, uid);

	if (!author) {
		author = author_new(
			authors, &(struct stored_process){ .uid = uid, .name = "unknown scripts" });
		map_put(&authors->living, 0, uid, author);
	}
	return author_hold(author);
}

unsigned author_free_row(struct author *author, int64_t since_ns)
{
	unsigned row = 0;

	while (row < author->rows.len &&
	       (author->rows.items[row].holder || author->rows.items[row].freed_ns > since_ns))
		row++;
	return row;
}

void author_set_holder(struct author *author, unsigned row, void *holder)
{
	*ARRAY_AT(author->rows, row) =
		(struct author_row){ holder, holder ? 0 : units_now_ns(CLOCK_MONOTONIC) };
}

void authors_stop(struct authors *authors)
{
	list_for_each (struct author, author, &authors->all, link)
		author_free(author, TIME_NEVER);
	map_free(&authors->living);
}
