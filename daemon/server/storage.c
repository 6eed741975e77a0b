#include "server/storage.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "format/dprof.h"
#include "server/shelf.h"

#define PERIOD_TICKS 10

/* What is known about a live process's file. */
struct saved {
	char name[SHELF_NAME_SIZE]; /* it stays, even if the process is renamed */
	uint64_t digest;
};

/* The client's name is reduced to characters that mean nothing in a path, a shell or a terminal. */
static void name_file(char name[SHELF_NAME_SIZE], const struct dprof_run *run)
{
	for (size_t i = 0; i < run->name.len; i++) {
		char c = run->name.text[i];

		name[i] = (char)(isalnum((uint8_t)c) || (i && (c == '.' || c == '-')) ? c : '_');
	}
	snprintf(name + run->name.len, SHELF_NAME_SIZE - run->name.len, "@%" PRIu32 "@%" PRIu64,
		 run->pid, run->hash);
}

static int shelve(struct storage *storage, uid_t uid, const char *name, const struct dprof_run *run)
{
	struct shelf *shelf = map_get(&storage->shelves, uid, 0);
	struct buf bytes = { 0 };
	int r = shelf ? 0 : shelf_open(&shelf, storage->fd, uid);

	if (r < 0)
		return r;
	dprof_write(&bytes, run);
	r = shelf_put(shelf, name, buf_str(&bytes));
	buf_free(&bytes);
	map_put(&storage->shelves, uid, 0, shelf);
	/* Its folder has been removed: the next try makes it again. */
	if (r == -ENOENT)
		shelf_close(map_remove(&storage->shelves, uid, 0));
	return r;
}

static struct str read_body(struct store *store, const struct extent *extent)
{
	size_t size = extent->head && extent->head->kind ? extent->head->size : 0;
	char *bytes = mem_zero(size);

	if (size)
		store_read(store, extent, 0, size, bytes);
	return (struct str){ bytes, size };
}

static int write_run(struct storage *storage, struct source *source, struct str sums,
		     struct saved *saved)
{
	struct str table = read_body(storage->store, &source->names);
	struct dprof_run run = { 0 };
	struct names names;
	int r = 0;

	names_parse(&names, (char *)table.text, table.len);
	dprof_from_process(&run, source->process, &names, (const uint64_t *)sums.text,
			   sums.len / sizeof(uint64_t));
	if (run.counters.len || run.features.len) {
		if (!*saved->name)
			name_file(saved->name, &run);
		r = shelve(storage, source->user->uid, saved->name, &run);
		if (r == -ENOENT)
			r = shelve(storage, source->user->uid, saved->name, &run);
	}
	dprof_free(&run);
	names_free(&names);
	return r;
}

static void save(struct storage *storage, struct source *source)
{
	uint64_t id = source->names.head->source;
	struct saved *saved = map_get(&storage->runs, id, 0);

	if (source->process->is_emitted)
		return;
	if (!saved)
		map_put(&storage->runs, id, 0, saved = MEM_NEW(struct saved));

	struct str sums = read_body(storage->store, &source->hits);
	uint64_t digest = str_hash(sums, source->names.head->size);
	bool is_due = digest != saved->digest || store_is_dead(source);
	int r = is_due ? write_run(storage, source, sums, saved) : 0;

	free((char *)sums.text);
	if (r == 0)
		saved->digest = digest;
	else if (r != storage->error)
		log_warning("cannot keep counters in %s: %s (check its owner and free space)",
			    storage->path, strerror(-r));
	if (r < 0)
		storage->error = r;
}

static void on_ended(struct store_watcher *watcher, struct source *source)
{
	struct storage *storage = CONTAINER_OF(watcher, struct storage, watcher);

	save(storage, source);
	free(map_remove(&storage->runs, source->names.head->source, 0));
}

/* A new process is saved at once. After that they take turns, so that no one tick writes all. */
void storage_tick(struct storage *storage)
{
	if (!storage->path)
		return;
	storage->ticks++;
	list_for_each (struct source, source, &storage->store->sources, link) {
		uint64_t id = source->names.head->source;

		if (!store_is_dead(source) &&
		    ((id + storage->ticks) % PERIOD_TICKS == 0 || !map_get(&storage->runs, id, 0)))
			save(storage, source);
	}
}

int storage_start(struct storage *storage, struct store *store, const char *path)
{
	if (!path || !*path)
		return 0;

	/* Other users may pass through to their own folders, but not list the names of runs. */
	mode_t mask = umask(0);
	int r = file_make_dirs(path, 0711);

	umask(mask);

	int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0 || faccessat(fd, ".", W_OK, AT_EACCESS) < 0) {
		r = r < 0 && fd < 0 ? r : -errno;
		log_error(
			"cannot use %s: %s (give --storage-dir a directory that you can write to)",
			path, strerror(-r));
		file_close(&fd);
		return r;
	}
	*storage = (struct storage){
		.watcher.ended = on_ended, .store = store, .path = mem_printf("%s", path), .fd = fd
	};
	list_append(&store->watchers, &storage->watcher.link);
	return 0;
}

void storage_stop(struct storage *storage)
{
	if (!storage->path)
		return;
	list_for_each (struct source, source, &storage->store->sources, link)
		if (!store_is_dead(source))
			save(storage, source);
	list_remove(&storage->watcher.link);
	map_for_each (entry, &storage->shelves)
		shelf_close(entry->value);
	map_for_each (entry, &storage->runs)
		free(entry->value);
	map_free(&storage->shelves);
	map_free(&storage->runs);
	close(storage->fd);
	free(storage->path);
	storage->path = NULL;
}
