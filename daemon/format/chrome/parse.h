/* parse.h - one Chrome JSON event, as fields. Knows nothing of a trace. One thread.
 * A parser's memory follows the longest event that it has seen. */
#pragma once
#include "format/chrome/number.h"
#include "format/chrome/tokens.h"

/* A pid or tid. A decimal string counts as a number. */
struct chrome_id {
	bool given;
	bool is_number; /* from 0 to INT32_MAX */
	int32_t number;
	struct str text; /* anything else */
};

/* What is absent or null is zero. */
struct chrome_fields {
	char phase;
	char scope;	/* "s" */
	bool is_empty;	/* the event was {} */
	bool is_broken; /* its phase or one of its times is not one */
	bool has_ts, has_dur;
	bool binds_enclosing; /* "bp":"e" */
	bool flow_in, flow_out;
	bool id_is_local; /* it came from "id2":{"local":...} */
	int64_t ts_ns, dur_ns;
	struct chrome_id pid, tid;
	struct str name, category;
	struct str id, id_scope, bind_id; /* as written */
	struct str args;		  /* as in trace/args.h; objects and arrays are ARG_JSON */
	struct str weft, weft_args;	  /* weft's own additions, in the same form */
};

struct chrome_parser;

struct chrome_parser *chrome_parser_new(void);
void chrome_parser_free(struct chrome_parser *parser); /* accepts NULL */

/* Parses a line that holds exactly one event, and perhaps a comma after it. Returns its fields,
 * which last until the parser's next use, or NULL if the line is anything else. */
const struct chrome_fields *chrome_parse_line(struct chrome_parser *parser, struct str line);

#define CHROME_EVENT_BYTES_MAX ((size_t)32 << 20)

/* For a reader with tokens of its own: starts an event, just after its opening brace ... */
void chrome_parser_start(struct chrome_parser *parser);
/* ... and takes each later token. Returns 1 at the closing brace, 0 before it, or -E2BIG. */
int chrome_parser_take(struct chrome_parser *parser, enum token token, struct str text);
const struct chrome_fields *chrome_parser_fields(const struct chrome_parser *parser);
/* The keys of all its events that have no field, as a list for people. */
struct str chrome_parser_unknown_keys(const struct chrome_parser *parser);
