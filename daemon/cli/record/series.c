#include "cli/record/series.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/log.h"

#define DIGITS_4 "[0-9][0-9][0-9][0-9]"
#define TIME_PATTERN "-" DIGITS_4 DIGITS_4 "T" DIGITS_4 "[0-9][0-9]Z"
#define TIME_LEN (sizeof("-20270102T150405Z") - 1)

/* Where ".json" or ".json.gz" starts in a file's name. */
static const char *extension_of(const char *name)
{
	const char *dot = strrchr(name, '.');

	if (dot && !strcasecmp(dot, ".gz") && memrchr(name, '.', dot - name))
		dot = memrchr(name, '.', dot - name);
	return dot ? dot : name + strlen(name);
}

/* Returns the number in a path of this series, or 0. */
static uint64_t number_in(const struct series *series, const char *path)
{
	if (!str_starts(str_from(path), str_from(series->stem)))
		return 0;

	const char *digits = path + strlen(series->stem);
	size_t count = strspn(digits, "0123456789");
	return count >= 6 && count < 19 && !fnmatch(TIME_PATTERN "*", digits + count, 0) &&
			       !strcmp(digits + count + TIME_LEN, series->extension)
		       ? strtoull(digits, NULL, 10)
		       : 0;
}

static int compare_files(const void *left, const void *right)
{
	const struct series_file *a = left, *b = right;

	return (a->number > b->number) - (a->number < b->number);
}

int series_open(struct series *series, const char *path)
{
	const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
	const char *extension = extension_of(name);
	char *folder = mem_printf("%.*s.", (int)(name - path), path);
	DIR *dir = opendir(folder);
	int r = dir ? 0 : -errno;
	struct stat info;

	*series = (struct series){ mem_printf("%.*s-", (int)(extension - path), path),
				   mem_printf("%s", extension) };
	for (const struct dirent *entry; dir && (entry = readdir(dir));) {
		char *found = mem_printf("%.*s%s", (int)(name - path), path, entry->d_name);

		if (number_in(series, found) && lstat(found, &info) == 0 && S_ISREG(info.st_mode))
			series_add(series, found, info.st_size);
		free(found);
	}
	if (series->files.len)
		qsort(series->files.items, series->files.len, sizeof(*series->files.items),
		      compare_files);
	if (dir)
		closedir(dir);
	free(folder);
	return r;
}

void series_free(struct series *series)
{
	for (size_t i = 0; i < series->files.len; i++)
		free(series->files.items[i].path);
	free(series->files.items);
	free(series->stem);
	free(series->extension);
}

char *series_next_path(const struct series *series)
{
	time_t now = time(NULL);
	char date[32];

	strftime(date, sizeof(date), "%Y%m%dT%H%M%SZ", gmtime_r(&now, &(struct tm){ 0 }));
	return mem_printf("%s%06" PRIu64 "-%s%s", series->stem, series->last_number + 1, date,
			  series->extension);
}

void series_add(struct series *series, const char *path, int64_t bytes)
{
	struct series_file file = { mem_printf("%s", path), number_in(series, path), bytes };

	ARRAY_PUSH(series->files, file);
	series->last_number = MAX(series->last_number, file.number);
	series->bytes += bytes;
}

void series_prune(struct series *series, int64_t bytes, size_t keep)
{
	struct series_file *files = series->files.items;
	size_t gone = 0;

	for (; series->bytes > bytes && gone + keep < series->files.len; gone++) {
		if (unlink(files[gone].path) < 0 && errno != ENOENT)
			log_warning("cannot remove %s: %s (remove it yourself)", files[gone].path,
				    strerror(errno));
		series->bytes -= files[gone].bytes;
		free(files[gone].path);
	}
	series->files.len -= gone;
	if (gone)
		memmove(files, files + gone, series->files.len * sizeof(*files));
}
