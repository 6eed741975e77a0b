#include "format/chrome/arrows.h"

#include "format/chrome/dialect.h"

/* Both ends of an arrow must carry the same label, so it waits here for its IN. */
struct arrow {
	size_t label_len;
	char label[];
};

static void write_anchor(struct chrome_sink *self, char phase, struct str place, int64_t ts_ns)
{
	chrome_start_event(self, phase, STR("\"cat\":\"weft\",\"name\":\"flow anchor\""), place,
			   ts_ns);
	CHROME_ADD(self->out, CHROME_DERIVED "},\n");
}

/* Writes an anchor 1 ns ago, and moves it to its place before all the events of this time. */
static void write_earlier_anchor(struct chrome_sink *self, struct str place)
{
	struct buf *out = self->out;
	size_t end = out->len;

	if (self->now_at == SIZE_MAX)
		return;
	write_anchor(self, 'E', place, self->now_ns - 1);

	size_t len = out->len - end;
	self->scratch.len = 0;
	buf_add(&self->scratch, out->data + end, len);
	memmove(out->data + self->now_at + len, out->data + self->now_at, end - self->now_at);
	memcpy(out->data + self->now_at, self->scratch.data, len);
	self->now_at += len;
}

/* A flow event cannot bind to an async span, so it gets an instant on that span's thread. */
static struct str bind_to_lane(struct chrome_sink *self, const struct event *event)
{
	const struct chrome_row *lane = chrome_row(&self->descriptions, event->track);
	struct chrome_row *row =
		chrome_row(&self->descriptions, lane->thread ? lane->thread : event->track);
	bool is_ending = event->kind == EVENT_FLOW_IN && lane->open.len &&
			 lane->open.items[lane->open.len - 1].end_ns == event->ts_ns;

	write_anchor(self, 'i', row->place, event->ts_ns);
	row->slice_ended = true;
	chrome_add_string(chrome_extra(self, STR("lane")),
			  is_ending ? STR("ending") : STR("begun"));
	/* Tasks take turns on a thread, so its latest async span may be another's. */
	chrome_add_hex(chrome_extra(self, STR("id2")), event->track->index);
	chrome_add_hex(chrome_extra(self, STR("id")), lane->async_id);
	return row->place;
}

/* Perfetto binds a flow to the thread's latest slice even if that has ended. An end event that
 * matches nothing makes it catch up, and draws nothing. */
static struct str bind_to_span(struct chrome_sink *self, const struct event *event)
{
	struct chrome_row *row = chrome_row(&self->descriptions, event->track);

	chrome_note_tie(self, row, event->ts_ns);
	if (row->instant_flows || !row->open.len) {
		row->instant_flows -= row->instant_flows > 0;
		return row->place;
	}

	const struct chrome_open_span *span = &row->open.items[row->open.len - 1];
	struct str place =
		span->is_overhead ? chrome_move_to_overhead(self, event->track) : row->place;

	if (!row->slice_ended || span->end_ns == span->begin_ns)
		return place;
	/* At the span's very end, the anchor would close that too. */
	if (event->ts_ns == span->end_ns)
		write_earlier_anchor(self, place);
	else
		write_anchor(self, 'E', place, event->ts_ns);
	row->slice_ended = false;
	return place;
}

void chrome_write_flow(struct chrome_sink *self, const struct event *event)
{
	bool leaves = event->kind == EVENT_FLOW_OUT;
	struct arrow *arrow = leaves ? NULL : map_remove(&self->arrows, event->id, 0);
	struct chrome_row *row = chrome_row(&self->descriptions, event->track);
	const struct chrome_label *label = chrome_label(&self->descriptions, event->site, row);

	struct str place = event->track->kind == TRACK_ASYNC ? bind_to_lane(self, event)
							     : bind_to_span(self, event);
	struct str shared = arrow ? (struct str){ arrow->label, arrow->label_len } : label->text;

	if (!str_equal(shared, label->text)) {
		chrome_add_string(chrome_extra(self, STR("cat")), event->site->category);
		chrome_add_string(chrome_extra(self, STR("name")), event->site->name);
	}
	chrome_start_event(self, leaves ? 's' : 'f', shared, place, event->ts_ns);
	CHROME_ADD(self->out, ",\"id\":");
	chrome_add_int(self->out, event->integer);
	if (!leaves)
		CHROME_ADD(self->out, ",\"bp\":\"e\"");
	chrome_end_with_args(self, event, label);
	free(arrow);
	if (leaves) {
		arrow = mem_resize(NULL, sizeof(*arrow) + label->text.len);
		arrow->label_len = label->text.len;
		memcpy(arrow->label, label->text.text, label->text.len);
		map_put(&self->arrows, event->id, 0, arrow);
	}
}
