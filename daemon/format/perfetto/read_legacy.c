/* read_legacy.c - track events that carry a phase of Chrome's JSON format, as Chrome still writes.
 */
#include "base/units.h"
#include "format/perfetto/decoder.h"

enum {
	SCOPE_HOST = 1,
	SCOPE_PROCESS = 2,
	DIRECTION_IN = 1,
	DIRECTION_OUT = 2,
};

static void set_id(struct event *event, struct str legacy, bool flow)
{
	uint64_t owner = 0;

	pb_for_each (field, legacy) {
		if (field.tag != LEGACY_ID && field.tag != LEGACY_LOCAL_ID &&
		    field.tag != LEGACY_GLOBAL_ID)
			continue;
		event->id = field.value;
		if (field.tag == LEGACY_LOCAL_ID && event->track->process)
			owner = event->track->process->index + 1;
	}
	event->key = str_hash(pb_get_str(legacy, LEGACY_ID_SCOPE), owner);
	if (event->site)
		event->key = str_hash(event->site->category, event->key);
	if (event->site && flow)
		event->key = str_hash(event->site->name, event->key);
}

static void add_async(struct decoder *decoder, struct event *event, struct str legacy,
		      enum event_kind kind)
{
	event->kind = kind;
	event->flags |= kind == EVENT_INSTANT ? EVENT_ON_LANE : 0;
	set_id(event, legacy, false);
	decoder_add(decoder, event);
}

static void add_flow(struct decoder *decoder, struct event *event, struct str legacy,
		     enum event_kind kind)
{
	event->kind = kind;
	if (kind == EVENT_FLOW_IN)
		event->flags = EVENT_CLOSES_FLOW |
			       (pb_get(legacy, LEGACY_BIND_ENCLOSING) ? 0 : EVENT_BINDS_NEXT);
	set_id(event, legacy, true);
	decoder_add(decoder, event);
}

static void add_instant(struct decoder *decoder, struct event *event, uint64_t scope)
{
	struct process *process = scope == SCOPE_PROCESS ? event->track->process : NULL;

	event->kind = EVENT_INSTANT;
	if (process || scope == SCOPE_HOST)
		event->track = input_track(decoder->input, process ? TRACK_PROCESS : TRACK_HOST,
					   process, NULL, (struct str){ 0 });
	decoder_add(decoder, event);
}

/* Each argument is a series of its own, called "name key". */
static void add_counters(struct decoder *decoder, const struct event *event)
{
	struct buf name = { 0 };
	struct arg arg;

	for (struct str rest = event->args; args_next(&rest, &arg);) {
		if (arg.type > ARG_BOOL || !event->site) {
			decoder_malformed(decoder);
			continue;
		}
		name.len = 0;
		buf_printf(&name, "%.*s %.*s", STR_FORMAT(event->site->name), STR_FORMAT(arg.key));
		decoder_add(decoder, &(struct event){
					     .kind = EVENT_COUNTER,
					     .flags = arg.type == ARG_REAL ? EVENT_REAL : 0,
					     .ts_ns = event->ts_ns,
					     .track = input_track(decoder->input, TRACK_COUNTER,
								  event->track->process, NULL,
								  buf_str(&name)),
					     .site = event->site,
					     .id = arg.bits,
				     });
	}
	buf_free(&name);
}

static void add_phase(struct decoder *decoder, struct event *event, struct str legacy)
{
	uint64_t phase = pb_get(legacy, LEGACY_PHASE);

	switch (phase) {
	case 'B':
	case 'E':
	case 'X':
		event->kind = phase == 'B'   ? EVENT_BEGIN
			      : phase == 'E' ? EVENT_END
					     : EVENT_COMPLETE;
		event->dur_ns = (int64_t)(pb_get(legacy, LEGACY_DURATION_US) * NS_PER_US);
		return decoder_add(decoder, event);
	case 'I':
	case 'i':
	case 'R':
		return add_instant(decoder, event, pb_get(legacy, LEGACY_INSTANT_SCOPE));
	case 'b':
	case 'S':
		return add_async(decoder, event, legacy, EVENT_ASYNC_BEGIN);
	case 'e':
	case 'F':
		return add_async(decoder, event, legacy, EVENT_ASYNC_END);
	case 'n':
	case 'T':
	case 'p':
		return add_async(decoder, event, legacy, EVENT_INSTANT);
	case 's':
		return add_flow(decoder, event, legacy, EVENT_FLOW_OUT);
	case 't':
		return add_flow(decoder, event, legacy, EVENT_FLOW_STEP);
	case 'f':
		return add_flow(decoder, event, legacy, EVENT_FLOW_IN);
	case 'C':
		return add_counters(decoder, event);
	default:
		decoder->skipped[SKIPPED_PHASE]++;
	}
}

static void override_thread(struct decoder *decoder, struct event *event, struct str legacy)
{
	struct pb_field pid = pb_find(legacy, LEGACY_PID);
	struct pb_field tid = pb_find(legacy, LEGACY_TID);
	struct process *process =
		pid.tag ? input_process(decoder->input, (int32_t)pid.value) : event->track->process;

	if (pid.tag || tid.tag)
		event->track = decoder_thread(decoder, process,
					      (int32_t)(tid.tag ? tid.value : pid.value));
}

void decoder_legacy_event(struct decoder *decoder, struct event event, struct str legacy,
			  bool added)
{
	uint64_t direction = pb_get(legacy, LEGACY_FLOW_DIRECTION);

	if (!added) {
		override_thread(decoder, &event, legacy);
		add_phase(decoder, &event, legacy);
	}
	if (direction)
		decoder_add(decoder, &(struct event){
					     .kind = direction == DIRECTION_IN	  ? EVENT_FLOW_IN
						     : direction == DIRECTION_OUT ? EVENT_FLOW_OUT
										  : EVENT_FLOW_STEP,
					     .ts_ns = event.ts_ns,
					     .track = event.track,
					     .site = event.site,
					     .key = str_hash(STR("bind_id"), 0),
					     .id = pb_get(legacy, LEGACY_BIND_ID),
				     });
}
