#include "format/chrome/parse.h"

#include <errno.h>

#include "format/chrome/print.h"

#define UNKNOWN_KEY_MAX 40   /* bytes of one that are shown */
#define UNKNOWN_KEYS_MAX 200 /* and of the list */

enum field {
	/* These are kept as text ... */
	FIELD_NAME,
	FIELD_CATEGORY,
	FIELD_ID,
	FIELD_ID_SCOPE,
	FIELD_BIND_ID,
	FIELD_PID,
	FIELD_TID,
	/* ... these as lists of arguments ... */
	FIELD_ARGS,
	FIELD_WEFT,
	FIELD_WEFT_ARGS,
	FIELD_BUFFERS,
	/* ... and these need no buffer. */
	FIELD_PHASE,
	FIELD_TS,
	FIELD_DUR,
	FIELD_THREAD_DUR,
	FIELD_SCOPE,
	FIELD_BINDING,
	FIELD_FLOW_IN,
	FIELD_FLOW_OUT,
	FIELD_ID2,
	FIELD_UNKNOWN,
};

struct chrome_parser {
	struct chrome_fields fields;
	enum field field;
	unsigned depth;	       /* containers open inside the event */
	unsigned member_depth; /* where the arguments of the current field are */
	size_t bytes;
	struct buf buffers[FIELD_BUFFERS];
	struct buf key, nested; /* of the current argument */
	struct buf unknown_keys;

	struct tokens line_tokens;
	enum {
		LINE_START,
		LINE_EVENT,
		LINE_DONE
	} line_state;
};

#define IS(text, literal) (!memcmp((text), literal, sizeof(literal) - 1))

static inline enum field field_of(struct str key)
{
	const char *k = key.text;

	switch (key.len) {
	case 1:
		return *k == 's' ? FIELD_SCOPE : FIELD_UNKNOWN;
	case 2:
		return IS(k, "ph")   ? FIELD_PHASE
		       : IS(k, "ts") ? FIELD_TS
		       : IS(k, "id") ? FIELD_ID
		       : IS(k, "bp") ? FIELD_BINDING
				     : FIELD_UNKNOWN;
	case 3:
		return IS(k, "pid")   ? FIELD_PID
		       : IS(k, "tid") ? FIELD_TID
		       : IS(k, "cat") ? FIELD_CATEGORY
		       : IS(k, "dur") ? FIELD_DUR
		       : IS(k, "id2") ? FIELD_ID2
				      : FIELD_UNKNOWN;
	case 4:
		return IS(k, "name")   ? FIELD_NAME
		       : IS(k, "args") ? FIELD_ARGS
		       : IS(k, "weft") ? FIELD_WEFT
		       : IS(k, "tdur") ? FIELD_THREAD_DUR
				       : FIELD_UNKNOWN;
	default:
		return str_equal(key, STR("scope"))	  ? FIELD_ID_SCOPE
		       : str_equal(key, STR("bind_id"))	  ? FIELD_BIND_ID
		       : str_equal(key, STR("flow_in"))	  ? FIELD_FLOW_IN
		       : str_equal(key, STR("flow_out"))  ? FIELD_FLOW_OUT
		       : str_equal(key, STR("weft_args")) ? FIELD_WEFT_ARGS
							  : FIELD_UNKNOWN;
	}
}

static inline struct str keep(struct buf *buf, struct str text)
{
	buf->len = 0;
	buf_add(buf, text.text, text.len);
	return buf_str(buf);
}

static inline void set_id(struct chrome_id *id, struct buf *buf, struct str text)
{
	uint64_t number = 0;
	size_t digits = 0;

	for (; digits < MIN(text.len, 10) && (uint8_t)(text.text[digits] - '0') < 10; digits++)
		number = number * 10 + (text.text[digits] - '0');
	id->given = true;
	/* A table with a gap in a column is saved with "1.0" for 1. */
	bool is_whole =
		digits == text.len || (digits + 2 == text.len && IS(text.text + digits, ".0"));
	id->is_number = digits && is_whole && number <= INT32_MAX;
	id->number = id->is_number ? (int32_t)number : 0;
	id->text = id->is_number ? (struct str){ 0 } : keep(buf, text);
}

static void add_scalar(struct buf *args, struct str key, enum token token, struct str text)
{
	struct arg arg = { .key = key, .type = ARG_JSON, .text = text };

	if (token == TOKEN_STRING) {
		arg.type = ARG_TEXT;
	} else if (token == TOKEN_NUMBER) {
		chrome_parse_number(text, &arg);
	} else if (token != TOKEN_NULL) {
		arg.type = ARG_BOOL;
		arg.bits = token == TOKEN_TRUE;
	}
	args_add(args, &arg);
}

static inline void set_field(struct chrome_parser *parser, enum token token, struct str text)
{
	struct chrome_fields *fields = &parser->fields;
	struct buf *buffers = parser->buffers;

	switch (parser->field) {
	case FIELD_NAME:
		fields->name = keep(&buffers[FIELD_NAME], text);
		break;
	case FIELD_CATEGORY:
		fields->category = keep(&buffers[FIELD_CATEGORY], text);
		break;
	case FIELD_ID:
		fields->id = keep(&buffers[FIELD_ID], text);
		break;
	case FIELD_ID_SCOPE:
		fields->id_scope = keep(&buffers[FIELD_ID_SCOPE], text);
		break;
	case FIELD_BIND_ID:
		fields->bind_id = keep(&buffers[FIELD_BIND_ID], text);
		break;
	case FIELD_PID:
		set_id(&fields->pid, &buffers[FIELD_PID], text);
		break;
	case FIELD_TID:
		set_id(&fields->tid, &buffers[FIELD_TID], text);
		break;
	case FIELD_ARGS:
		add_scalar(&buffers[FIELD_ARGS], STR("args"), token, text);
		break;
	case FIELD_PHASE:
		fields->is_broken |= text.len != 1;
		fields->phase = (char)(text.len ? *text.text : 0);
		break;
	case FIELD_TS:
		fields->has_ts = chrome_parse_time(text, &fields->ts_ns);
		fields->is_broken |= !fields->has_ts;
		break;
	case FIELD_DUR:
		fields->has_dur = chrome_parse_time(text, &fields->dur_ns);
		fields->is_broken |= !fields->has_dur;
		break;
	case FIELD_THREAD_DUR: /* stands in for a missing "dur" */
		fields->has_dur = fields->has_dur || chrome_parse_time(text, &fields->dur_ns);
		break;
	case FIELD_SCOPE:
		fields->scope = (char)(text.len ? *text.text : 0);
		break;
	case FIELD_BINDING:
		fields->binds_enclosing = str_equal(text, STR("e"));
		break;
	case FIELD_FLOW_IN:
		fields->flow_in = token == TOKEN_TRUE;
		break;
	case FIELD_FLOW_OUT:
		fields->flow_out = token == TOKEN_TRUE;
		break;
	default:
		break;
	}
}

/* Builds the text of an object or array again, compact and with every string safe. */
static void add_nested(struct buf *json, enum token token, struct str text)
{
	if (json->len && !token_closes(token) && !strchr("{[:", json->data[json->len - 1]))
		CHROME_ADD(json, ",");
	if (token == TOKEN_KEY || token == TOKEN_STRING ||
	    (token == TOKEN_NUMBER && token_is_nonfinite(text)))
		chrome_add_string(json, text);
	else
		buf_add(json, text.text, text.len);
	if (token == TOKEN_KEY)
		CHROME_ADD(json, ":");
}

/* Takes a token of the arguments, `depth` containers inside the event. */
static void take_argument(struct chrome_parser *parser, unsigned depth, enum token token,
			  struct str text)
{
	struct buf *args = &parser->buffers[parser->field];

	if (depth == parser->member_depth && token >= TOKEN_KEY) {
		if (token == TOKEN_KEY)
			keep(&parser->key, text);
		else
			add_scalar(args, buf_str(&parser->key), token, text);
		return;
	}
	add_nested(&parser->nested, token, text);
	if (depth == parser->member_depth && token_closes(token)) {
		args_add(args, &(struct arg){ .key = buf_str(&parser->key),
					      .type = ARG_JSON,
					      .text = buf_str(&parser->nested) });
		parser->nested.len = 0;
	}
}

static void take_id2(struct chrome_parser *parser, enum token token, struct str text)
{
	if (token == TOKEN_KEY)
		parser->fields.id_is_local = str_equal(text, STR("local"));
	else if (token == TOKEN_STRING || token == TOKEN_NUMBER)
		parser->fields.id = keep(&parser->buffers[FIELD_ID], text);
}

/* An array for "args" is one argument; for "weft_args" it holds objects of them, in order. */
static void open_field(struct chrome_parser *parser, enum token token)
{
	parser->member_depth = token == TOKEN_OBJECT ? 1 : parser->field == FIELD_WEFT_ARGS ? 2 : 0;
	if (!parser->member_depth)
		keep(&parser->key, STR("args"));
}

static void take_inner(struct chrome_parser *parser, enum token token, struct str text)
{
	parser->depth -= token_closes(token);

	unsigned depth = parser->depth;
	parser->depth += token_opens(token);
	if (!depth && token_opens(token))
		open_field(parser, token);
	if (parser->field == FIELD_ID2)
		take_id2(parser, token, text);
	else if (parser->field >= FIELD_ARGS && parser->field < FIELD_BUFFERS &&
		 depth >= parser->member_depth)
		take_argument(parser, depth, token, text);
}

static void note_unknown(struct buf *keys, struct str key)
{
	char quoted[UNKNOWN_KEY_MAX + 2] = "'";
	size_t len = MIN(key.len, UNKNOWN_KEY_MAX);

	if (keys->len > UNKNOWN_KEYS_MAX)
		return;
	memcpy(quoted + 1, key.text, len);
	quoted[len + 1] = '\'';
	if (keys->len && memmem(keys->data, keys->len, quoted, len + 2))
		return;
	buf_add(keys, ", ", keys->len ? 2 : 0);
	buf_add(keys, quoted, len + 2);
	if (keys->len > UNKNOWN_KEYS_MAX)
		CHROME_ADD(keys, "...");
}

struct str chrome_parser_unknown_keys(const struct chrome_parser *parser)
{
	return buf_str(&parser->unknown_keys);
}

int chrome_parser_take(struct chrome_parser *parser, enum token token, struct str text)
{
	parser->bytes += text.len + sizeof(struct arg_head);
	if (UNLIKELY(parser->bytes > CHROME_EVENT_BYTES_MAX))
		return -E2BIG;
	if (parser->depth || token_opens(token)) {
		take_inner(parser, token, text);
	} else if (token == TOKEN_KEY) {
		parser->field = field_of(text);
		parser->fields.is_empty = false;
		if (UNLIKELY(parser->field == FIELD_UNKNOWN))
			note_unknown(&parser->unknown_keys, text);
	} else if (token == TOKEN_OBJECT_END) {
		parser->fields.args = buf_str(&parser->buffers[FIELD_ARGS]);
		parser->fields.weft = buf_str(&parser->buffers[FIELD_WEFT]);
		parser->fields.weft_args = buf_str(&parser->buffers[FIELD_WEFT_ARGS]);
		return 1;
	} else if (token != TOKEN_NULL) {
		set_field(parser, token, text);
	}
	return 0;
}

void chrome_parser_start(struct chrome_parser *parser)
{
	static const struct chrome_fields empty = { .is_empty = true };

	parser->fields = empty;
	parser->depth = parser->bytes = parser->nested.len = 0;
	for (enum field field = FIELD_ARGS; field < FIELD_BUFFERS; field++)
		parser->buffers[field].len = 0;
}

const struct chrome_fields *chrome_parser_fields(const struct chrome_parser *parser)
{
	return &parser->fields;
}

static int take_from_line(struct tokens *tokens, enum token token, struct str text)
{
	struct chrome_parser *parser = CONTAINER_OF(tokens, struct chrome_parser, line_tokens);

	if (parser->line_state == LINE_START && token == TOKEN_OBJECT) {
		parser->line_state = LINE_EVENT;
		chrome_parser_start(parser);
		return 0;
	}

	int r = parser->line_state == LINE_EVENT ? chrome_parser_take(parser, token, text)
						 : -EINVAL;
	if (r > 0)
		parser->line_state = LINE_DONE;
	return MIN(r, 0);
}

const struct chrome_fields *chrome_parse_line(struct chrome_parser *parser, struct str line)
{
	size_t used;

	while (line.len && line.text[line.len - 1] && strchr(", \t\r\n", line.text[line.len - 1]))
		line.len--;
	parser->line_state = LINE_START;

	/* An event that ends before the last byte could leave the start of a string in yajl. */
	bool whole = line.len && line.text[line.len - 1] == '}' &&
		     !tokens_feed(&parser->line_tokens, (struct str){ line.text, line.len - 1 },
				  &used) &&
		     parser->line_state == LINE_EVENT &&
		     !tokens_feed(&parser->line_tokens, STR("}"), &used) &&
		     parser->line_state == LINE_DONE;
	if (!whole)
		tokens_reset(&parser->line_tokens);
	return whole ? &parser->fields : NULL;
}

struct chrome_parser *chrome_parser_new(void)
{
	struct chrome_parser *parser = MEM_NEW(struct chrome_parser);

	parser->line_tokens.take = take_from_line;
	return parser;
}

void chrome_parser_free(struct chrome_parser *parser)
{
	if (!parser)
		return;
	for (size_t i = 0; i < FIELD_BUFFERS; i++)
		buf_free(&parser->buffers[i]);
	buf_free(&parser->key);
	buf_free(&parser->nested);
	buf_free(&parser->unknown_keys);
	tokens_reset(&parser->line_tokens);
	free(parser);
}
