/* report_html.c - `weft report --html`: report_page.html, with the data in place of its mark. */
#include "analysis/plots.h"
#include "base/json.h"
#include "cli/inspect/report.h"

#define DATA_MARK "@DATA@"

enum {
	TIMELINES_MAX = 1000,
	FLAME_RESOLUTION = 20000 /* a node with less than this part of the whole is left out */
};

static const unsigned char page[] = {
#include "cli/inspect/report_page.inc"
	0
};

static cJSON *flame_row(const struct flame *flame, const struct flame_node *node, uint32_t parent)
{
	cJSON *row = cJSON_CreateObject();

	json_add_int(row, "parent", parent);
	json_add_str(row, "name", lexicon_text(flame->names, node->name));
	json_add_int(row, "value", node->value);
	return row;
}

static void add_tree(struct answer_json *json, const char *key, const struct flame *flame,
		     const struct flame_tree *tree)
{
	uint32_t *positions = mem_zero(tree->nodes.len * sizeof(*positions)), kept = 0;
	int64_t least = MAX(tree->nodes.items[0].value / FLAME_RESOLUTION, 1);

	answer_json_list(json, key);
	for (size_t i = 0; i < tree->nodes.len; i++) {
		const struct flame_node *node = &tree->nodes.items[i];

		/* No node is larger than its parent, so a kept node's parent was kept. */
		if (node->value < least)
			continue;
		positions[i] = kept++;
		answer_json_row(json, flame_row(flame, node, positions[node->parent]));
	}
	free(positions);
}

static cJSON *timeline_row(const struct timeline *timeline)
{
	cJSON *points = cJSON_CreateArray();

	for (size_t i = 0; i < TIMELINE_COLUMNS; i++) {
		const struct timeline_column *column = &timeline->columns[i];
		if (!column->count)
			continue;

		/* Where in the trace, from 0 to 1; count; mean; maximum. */
		int64_t mean_ns = column->total_ns / (int64_t)column->count;
		double point[] = { ((double)i + 0.5) / TIMELINE_COLUMNS, (double)column->count,
				   (double)mean_ns, (double)column->max_ns };
		cJSON_AddItemToArray(points, cJSON_CreateDoubleArray(point, COUNT_OF(point)));
	}
	return points;
}

static void write_page(const struct report *report, const struct plots *plots, FILE *out)
{
	const struct flame *flame = &plots->flame;
	const struct trace *trace = report->stats.replay.trace;
	const char *mark = strstr((const char *)page, DATA_MARK);
	struct answer_json json = { out };

	fwrite(page, 1, mark - (const char *)page, out);
	report_add_json(report, &json);
	answer_json_list(&json, "inputs");
	for (size_t i = 0; i < trace->inputs.len; i++)
		answer_json_row(&json, json_new_str(trace->inputs.items[i]->name));
	add_tree(&json, "span_tree", flame, &flame->spans);
	add_tree(&json, "sample_tree", flame, &flame->samples);
	answer_json_list(&json, "timelines");
	for (size_t i = 0; i < plots->timelines.len; i++)
		answer_json_row(&json, timeline_row(&plots->timelines.items[i]));
	answer_json_end(&json);
	fputs(mark + strlen(DATA_MARK), out);
}

int report_write_html(struct report *report, FILE *out)
{
	struct plots plots;
	int r = plots_collect(&plots, MIN(report->rows, TIMELINES_MAX), &report->stats,
			      report->filter);

	if (r >= 0)
		write_page(report, &plots, out);
	plots_free(&plots);
	return r;
}
