#include "format/chrome/output.h"

#include "format/chrome/dialect.h"
#include "trace/fields.h"

#define FIELD_FLAGS (EVENT_UNFINISHED | EVENT_TRUNCATED)

void chrome_start_event(struct chrome_sink *self, char phase, struct str label, struct str place,
			int64_t ts_ns)
{
	char *end = chrome_put_start(self, phase, label, place, ts_ns);

	self->out->len = end - self->out->data;
}

struct buf *chrome_extra(struct chrome_sink *self, struct str key)
{
	chrome_add_key(&self->extra, key);
	return &self->extra;
}

static void add_members(struct chrome_sink *self, struct str args)
{
	size_t count = 0;
	struct arg arg;

	self->quoted.len = 0;
	for (; args_next(&args, &arg); count++) {
		chrome_add_key(self->out, arg.key);

		char quoted = chrome_add_value(self->out, &arg);
		while (quoted != CHROME_AS_WRITTEN && self->quoted.len <= count)
			buf_add(&self->quoted,
				&(char){ self->quoted.len == count ? quoted : CHROME_AS_WRITTEN },
				1);
	}
	if (self->quoted.len)
		chrome_add_string(chrome_extra(self, STR("quoted")), buf_str(&self->quoted));
}

void chrome_add_args(struct chrome_sink *self, struct str opening, const struct event *event)
{
	struct str args = event->args;

	if (event->chain || event->flags & FIELD_FLAGS) {
		self->scratch.len = 0;
		buf_add(&self->scratch, args.text, args.len);
		fields_to_args(&self->scratch, event->flags, event->chain);
		args = buf_str(&self->scratch);
	}
	if (!args.len)
		return;
	buf_add(self->out, opening.text, opening.len);
	add_members(self, args);
	CHROME_ADD(self->out, "}");
}

void chrome_end_event(struct chrome_sink *self, struct str source)
{
	struct buf *out = self->out;

	if (self->extra.len || source.len) {
		CHROME_ADD(out, ",\"weft\":{");
		buf_add(out, self->extra.data, self->extra.len);
		buf_add(out, ",", self->extra.len && source.len);
		buf_add(out, source.text, source.len);
		CHROME_ADD(out, "}");
		self->extra.len = 0;
	}
	CHROME_ADD(out, "},\n");
}

void chrome_end_with_args(struct chrome_sink *self, const struct event *event,
			  const struct chrome_label *label)
{
	chrome_add_args(self, STR(",\"args\":{"), event);
	chrome_end_event(self, label->source);
}

struct str chrome_move_to_overhead(struct chrome_sink *self, const struct track *track)
{
	chrome_add_int(chrome_extra(self, STR("pid")), chrome_pid(track));
	return chrome_overhead_place(&self->descriptions, track);
}
