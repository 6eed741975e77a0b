#include "format/dprof.h"

#include "format/scan.h"

static int compare_text(struct str a, struct str b)
{
	int order = a.len && b.len ? memcmp(a.text, b.text, MIN(a.len, b.len)) : 0;

	return order ? order : (a.len > b.len) - (a.len < b.len);
}

/* Counters and features both start with their name. */
static int by_name(const void *left, const void *right)
{
	return compare_text(*(const struct str *)left, *(const struct str *)right);
}

static int by_heat(const void *left, const void *right)
{
	const struct dprof_counter *a = left, *b = right;

	return a->value != b->value ? (a->value < b->value) - (a->value > b->value) : by_name(a, b);
}

/* Both lie in one table, so the address tells which came first. */
static int by_name_then_age(const void *left, const void *right)
{
	const struct dprof_feature *a = left, *b = right;
	int order = by_name(a, b);

	return order ? order : (a->blob.text > b->blob.text) - (a->blob.text < b->blob.text);
}

#define SORT(array, compare) \
	((array).len ? qsort((array).items, (array).len, sizeof(*(array).items), compare) : (void)0)

/* Sorts the counters by name, and adds up those that share one. Returns whether any did. */
static bool merge_counters(struct dprof_run *run)
{
	struct dprof_counter *counters = run->counters.items;
	size_t had = run->counters.len, len = 0;

	SORT(run->counters, by_name);
	for (size_t i = 0; i < had; i++) {
		if (len && !by_name(&counters[len - 1], &counters[i]))
			counters[len - 1].value += counters[i].value;
		else
			counters[len++] = counters[i];
	}
	run->counters.len = len;
	return len < had;
}

/* Keeps the first feature of each name, as dprof does. Returns whether any was repeated. */
static bool merge_features(struct dprof_run *run)
{
	struct dprof_feature *features = run->features.items;
	size_t had = run->features.len, len = 0;

	SORT(run->features, by_name_then_age);
	for (size_t i = 0; i < had; i++)
		if (!len || by_name(&features[len - 1], &features[i]))
			features[len++] = features[i];
	run->features.len = len;
	return len < had;
}

/* Takes a feature out of the opaque ones. Its text is NULL if there was none. */
static struct str extract(struct dprof_run *run, struct str name)
{
	for (size_t i = 0; i < run->features.len; i++) {
		struct dprof_feature *feature = &run->features.items[i];
		struct str blob = feature->blob;

		if (str_equal(feature->name, name)) {
			memmove(feature, feature + 1, (--run->features.len - i) * sizeof(*feature));
			return blob;
		}
	}
	return (struct str){ 0 };
}

static bool take(struct str *s, void *out, size_t size)
{
	if (s->len < size)
		return false;
	memcpy(out, scan_take(s, size).text, size);
	return true;
}

static bool take_string(struct str *s, struct str *out)
{
	uint32_t len;

	if (!take(s, &len, sizeof(len)) || len > s->len)
		return false;
	*out = scan_take(s, len);
	return true;
}

static bool read_counters(struct dprof_run *run, struct str blob)
{
	uint32_t count, value;
	struct str name;

	if (!take(&blob, &count, sizeof(count)))
		return false;
	for (; count && take_string(&blob, &name) && take(&blob, &value, sizeof(value)); count--)
		ARRAY_PUSH(run->counters, (struct dprof_counter){ name, value });
	return !count && !blob.len && !merge_counters(run);
}

/* The counters must be in order of name. */
static bool read_wide_counters(struct dprof_run *run, struct str blob)
{
	struct dprof_counter wide, *counter;
	uint32_t count;

	if (!take(&blob, &count, sizeof(count)) || !run->counters.len)
		return false;
	for (;
	     count && take_string(&blob, &wide.name) && take(&blob, &wide.value, sizeof(uint64_t));
	     count--) {
		counter = bsearch(&wide, run->counters.items, run->counters.len, sizeof(wide),
				  by_name);
		if (!counter)
			return false;
		counter->value = wide.value;
	}
	return !count && !blob.len;
}

bool dprof_read(struct dprof_run *run, struct str file)
{
	struct dprof_feature feature;
	uint32_t count;

	if (!take_string(&file, &run->name) || !take(&file, &run->hash, sizeof(run->hash)) ||
	    !take(&file, &run->pid, sizeof(run->pid)) || !take(&file, &count, sizeof(count)))
		return false;
	for (; count && take_string(&file, &feature.name) && take_string(&file, &feature.blob);
	     count--)
		ARRAY_PUSH(run->features, feature);
	if (count || file.len || merge_features(run))
		return false;

	struct str narrow = extract(run, STR(DPROF_COUNTERS));
	struct str wide = extract(run, STR(DPROF_WIDE_COUNTERS));
	if ((narrow.text && !read_counters(run, narrow)) ||
	    (wide.text && !read_wide_counters(run, wide)))
		return false;
	SORT(run->counters, by_heat);
	return true;
}

void dprof_from_process(struct dprof_run *run, const struct stored_process *process,
			const struct names *names, const uint64_t *sums, size_t sum_count)
{
	run->name = STORED_LABEL(process->name);
	run->hash = process->began_ns;
	run->pid = process->pid;
	for (size_t i = 0; i < names->list.len; i++) {
		const struct name *name = &names->list.items[i];
		const struct wire_entry *entry = &name->entry;

		if (entry->kind == WEFT_KIND_HIT && entry->index < sum_count && sums[entry->index])
			ARRAY_PUSH(run->counters,
				   (struct dprof_counter){ name->site.name, sums[entry->index] });
		else if (entry->kind == WIRE_KIND_FEATURE && entry->number <= name->tail.len)
			ARRAY_PUSH(run->features,
				   (struct dprof_feature){ name->site.name,
							   { name->tail.text, entry->number } });
	}
	merge_features(run);

	/* A program may bring its counters as dprof's own clients do. They add to its hits. */
	struct dprof_run brought = { 0 };
	if (read_counters(&brought, extract(run, STR(DPROF_COUNTERS))))
		for (size_t i = 0; i < brought.counters.len; i++)
			ARRAY_PUSH(run->counters, brought.counters.items[i]);
	dprof_free(&brought);
	extract(run, STR(DPROF_WIDE_COUNTERS));
	merge_counters(run);
	SORT(run->counters, by_heat);
}

void dprof_free(struct dprof_run *run)
{
	free(run->counters.items);
	free(run->features.items);
	*run = (struct dprof_run){ 0 };
}

static void put_u32(struct buf *out, size_t value)
{
	buf_add(out, &(uint32_t){ (uint32_t)value }, sizeof(uint32_t));
}

static void put_string(struct buf *out, struct str text)
{
	put_u32(out, text.len);
	buf_add(out, text.text, text.len);
}

static void put_counters(struct buf *out, const struct dprof_counter *counters, size_t count,
			 bool wide)
{
	struct buf blob = { 0 };

	put_u32(&blob, count);
	for (size_t i = 0; i < count; i++) {
		put_string(&blob, counters[i].name);
		if (wide)
			buf_add(&blob, &counters[i].value, sizeof(counters[i].value));
		else
			put_u32(&blob, MIN(counters[i].value, UINT32_MAX));
	}
	put_string(out, wide ? STR(DPROF_WIDE_COUNTERS) : STR(DPROF_COUNTERS));
	put_string(out, buf_str(&blob));
	buf_free(&blob);
}

/* dprof's converter stops at a feature that it does not know, so the wide one is there only when it
 * is needed. */
void dprof_write(struct buf *out, const struct dprof_run *run)
{
	size_t wide = 0;

	while (wide < run->counters.len && run->counters.items[wide].value > UINT32_MAX)
		wide++;
	put_string(out, run->name);
	buf_add(out, &run->hash, sizeof(run->hash));
	put_u32(out, run->pid);
	put_u32(out, run->features.len + (run->counters.len > 0) + (wide > 0));
	if (run->counters.len)
		put_counters(out, run->counters.items, run->counters.len, false);
	if (wide)
		put_counters(out, run->counters.items, wide, true);
	for (size_t i = 0; i < run->features.len; i++) {
		put_string(out, run->features.items[i].name);
		put_string(out, run->features.items[i].blob);
	}
}
