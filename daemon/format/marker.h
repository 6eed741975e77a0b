/* marker.h - one atrace or HiTrace marker, such as "B|100|H:load|I62|k=v", in any of the three
 * dialects that docs/systrace.md lists. Any thread. Parsing allocates nothing and trusts nothing;
 * all strings are borrowed from the payload, or static. */
#pragma once
#include "trace/event.h"

/* The flow of a chain call has this key, and the id that marker_flow_id() gives. */
#define MARKER_FLOW_KEY UINT64_C(0x6869747261636521)
#define MARKER_TAGS_ALWAYS "00"
#define MARKER_TAGS_APP "62"

/* The arguments that carry what an event has no field for. */
#define MARKER_ARG_ROLE "chain_role" /* "client" or "server" */
#define MARKER_ARG_TAGS "trace_tag"  /* the digits, where the category does not tell them */

enum marker_role {
	MARKER_ROLE_NONE,
	MARKER_ROLE_CLIENT, /* C##: follow the EVENT_BEGIN with an EVENT_FLOW_OUT */
	MARKER_ROLE_SERVER, /* S##: with an EVENT_FLOW_IN */
};

struct marker {
	/* EVENT_BEGIN, _END, _INSTANT, _COUNTER, _ASYNC_BEGIN or _ASYNC_END. */
	enum event_kind kind;
	int32_t pid; /* as the writer claims it; 0 if absent */
	enum level level;
	enum marker_role role;
	bool has_chain;
	bool is_real; /* the counter's value is `real` */
	struct chain chain;
	union {
		uint64_t id; /* of an async span */
		int64_t integer;
		double real;
	};
	struct str name;     /* without "H:" and the chain prefix */
	struct str category; /* the custom one, else the tag's name, else empty */
	struct str track;    /* the lane of an async span or the row of an instant; often empty */
	struct str scope;    /* async spans pair by process, this and `id` */

	/* What marker_next_arg() has yet to give. */
	struct str custom_args, tags;
	bool role_is_pending;
};

/* Returns false if `payload` is no marker. A line end may follow it. */
bool marker_parse(struct str payload, struct marker *marker);

/* Takes the next argument off the marker. Numbers and booleans get their types. */
bool marker_next_arg(struct marker *marker, struct arg *arg);

uint64_t marker_flow_id(const struct chain *chain);

char marker_level_letter(enum level level);
/* From a category to the digits of its tag, and back. Each is empty if there is none. */
struct str marker_category_tags(struct str category);
struct str marker_tags_category(struct str tags);
