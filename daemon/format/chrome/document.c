#include "format/chrome/document.h"

#include <errno.h>

#include "format/chrome/builder.h"
#include "format/chrome/dialect.h"
#include "format/chrome/feed.h"
#include "format/chrome/members.h"
#include "format/chrome/tree.h"
#include "format/format.h"
#include "format/systrace/systrace.h"

enum {
	STOP = 1,
};

enum layout {
	LAYOUT_NONE,
	LAYOUT_ARRAY,
	LAYOUT_OBJECT,
	LAYOUT_LINES,
};

struct sniffer {
	struct tokens tokens;
	enum layout layout;
	bool in_array;
};

/* The first object is an event if it has a phase before it has events. */
static int sniff_token(struct tokens *tokens, enum token token, struct str text)
{
	struct sniffer *sniffer = CONTAINER_OF(tokens, struct sniffer, tokens);

	if (sniffer->in_array) {
		if (token == TOKEN_OBJECT || token == TOKEN_ARRAY_END)
			sniffer->layout = LAYOUT_ARRAY;
		return STOP;
	}
	if (!tokens->depth) {
		sniffer->in_array = token == TOKEN_ARRAY;
		return token_opens(token) ? 0 : STOP;
	}
	if (tokens->depth > 1 || token != TOKEN_KEY)
		return 0;
	sniffer->layout = str_equal(text, STR("ph")) ? LAYOUT_LINES : LAYOUT_OBJECT;
	return sniffer->layout == LAYOUT_LINES || str_equal(text, STR(CHROME_EVENTS)) ? STOP : 0;
}

static enum layout sniff(struct str head)
{
	struct sniffer sniffer = { .tokens.take = sniff_token };
	size_t used;

	tokens_feed(&sniffer.tokens, head, &used);
	tokens_reset(&sniffer.tokens);
	return sniffer.layout;
}

bool chrome_recognises(struct str head)
{
	return sniff(head) != LAYOUT_NONE;
}

/* `tokens.take` is the state: one function for each place in the file. */
struct document {
	struct tokens tokens;
	struct feed feed;
	struct input *input;
	enum layout layout;
	struct chrome_parser *parser;
	struct chrome_builder *builder;
	struct systrace_parser *kernel;
	struct tree members;
	unsigned events_depth;

	bool has_events, has_object;
	const char *failure;
};

static int in_events(struct tokens *tokens, enum token token, struct str text);
static int in_object(struct tokens *tokens, enum token token, struct str text);
static int at_top(struct tokens *tokens, enum token token, struct str text);

static struct document *document_of(struct tokens *tokens)
{
	return CONTAINER_OF(tokens, struct document, tokens);
}

static int refuse(struct tokens *tokens, const char *cause)
{
	document_of(tokens)->failure = cause;
	return -EINVAL;
}

static int in_event(struct tokens *tokens, enum token token, struct str text)
{
	struct document *document = document_of(tokens);

	int r = chrome_parser_take(document->parser, token, text);
	if (LIKELY(!r))
		return 0;
	if (r < 0)
		return refuse(tokens, "an event is larger than 32 MiB");
	tokens->take = document->events_depth ? in_events : at_top;
	return chrome_builder_add(document->builder, chrome_parser_fields(document->parser));
}

static int start_event(struct document *document)
{
	document->has_events = true;
	document->events_depth = document->tokens.depth;
	document->tokens.take = in_event;
	chrome_parser_start(document->parser);
	return 0;
}

static int in_events(struct tokens *tokens, enum token token, UNUSED struct str text)
{
	if (token == TOKEN_OBJECT)
		return start_event(document_of(tokens));
	if (token == TOKEN_ARRAY_END)
		tokens->take = tokens->depth ? in_object : at_top;
	else if (token != TOKEN_NULL)
		return refuse(tokens, "an event is not an object");
	return 0;
}

static int before_events(struct tokens *tokens, enum token token, UNUSED struct str text)
{
	if (token != TOKEN_ARRAY)
		return refuse(tokens, "\"" CHROME_EVENTS "\" is not an array");
	document_of(tokens)->has_events = true;
	tokens->take = in_events;
	return 0;
}

static int in_member(struct tokens *tokens, enum token token, struct str text)
{
	struct document *document = document_of(tokens);

	tree_take(&document->members, token, text);
	if (tokens->depth > 1 || token_opens(token))
		return 0;
	tokens->take = in_object;
	/* Once for a file: past the limit, every further key would have its own note. */
	if (!tree_end(&document->members) && !document->members.left_out++)
		trace_note(document->input->trace,
			   "%s has more than 64 MiB of metadata; what did not fit was left out, "
			   "starting with \"%.100s\"",
			   document->feed.reader->name, buf_text(&document->members.member_key));
	return 0;
}

static int in_object(struct tokens *tokens, enum token token, struct str text)
{
	struct document *document = document_of(tokens);

	if (token != TOKEN_KEY) {
		tokens->take = at_top;
		return 0;
	}

	bool is_kernel = str_equal(text, STR(CHROME_KERNEL_TEXT));
	bool is_events = str_equal(text, STR(CHROME_EVENTS));
	if (str_equal(text, STR(CHROME_ORIGIN)) && !document->has_events)
		chrome_builder_trust_order(document->builder);
	tokens->take = is_events ? before_events : in_member;
	tree_start(&document->members, text);
	return is_kernel ? STOP : 0;
}

static int at_top(struct tokens *tokens, enum token token, UNUSED struct str text)
{
	struct document *document = document_of(tokens);

	if (document->layout != LAYOUT_OBJECT && token == TOKEN_OBJECT)
		return start_event(document);
	if (document->layout != LAYOUT_OBJECT && token == TOKEN_ARRAY)
		return before_events(tokens, token, text);
	/* A second document would have a clock and pids of its own. */
	if (document->has_object || token != TOKEN_OBJECT)
		return refuse(tokens, document->has_events ? "more follows the end of the trace"
							   : "it is JSON, but not a trace");
	document->has_object = true;
	tokens->take = in_object;
	return 0;
}

static int take_kernel_lines(void *context, struct str lines)
{
	struct document *document = context;

	if (!document->kernel)
		document->kernel = systrace_parser_new(document->input);
	document->has_events = true;
	return systrace_parser_feed(document->kernel, lines);
}

static int read_tokens(struct document *document)
{
	int r;

	while ((r = feed_run(&document->feed)) == STOP) {
		r = feed_long_string(&document->feed, take_kernel_lines, document);
		if (r < 0)
			return r;
		if (r)
			document->tokens.take = in_object;
	}
	return document->failure ? feed_fail(&document->feed, document->failure) : r;
}

static int finish(struct document *document)
{
	struct reader *reader = document->feed.reader;
	bool is_cut = document->tokens.depth || reader->cut_short;

	if (!document->has_events || chrome_builder_found_nothing(document->builder))
		return reader_fail(reader,
				   "it is JSON, but up to its end at offset %llu it has no "
				   "trace event (a trace has objects with \"ph\" and \"ts\" in "
				   "\"" CHROME_EVENTS "\")",
				   (unsigned long long)reader->offset);
	if (is_cut)
		trace_note(document->input->trace,
			   "%s is cut short at line %llu; the events before that were read",
			   reader->name, (unsigned long long)document->feed.lines + 1);

	struct str unknown = chrome_parser_unknown_keys(document->parser);
	if (unknown.len)
		trace_note(document->input->trace,
			   "%s: left out keys of events that weft has no place for: %.*s",
			   reader->name, STR_FORMAT(unknown));

	int r = chrome_builder_finish(document->builder, document->members.root);
	if (r < 0)
		return r;
	chrome_apply_members(document->input, document->members.root);
	return document->kernel ? systrace_parser_finish(document->kernel) : 0;
}

int chrome_read(struct reader *reader, struct input *input)
{
	int r = reader_fill(reader, FORMAT_HEAD_BYTES);
	if (r < 0)
		return r;

	struct document document = {
		.tokens.take = at_top,
		.feed = { reader, &document.tokens },
		.input = input,
		.members.root = cJSON_CreateObject(),
		.layout = sniff((struct str){ reader->data.text,
					      MIN(reader->data.len, FORMAT_HEAD_BYTES) }),
		.parser = chrome_parser_new(),
		.builder = chrome_builder_new(input),
	};

	r = read_tokens(&document);
	if (!r)
		r = finish(&document);
	tokens_reset(&document.tokens);
	tree_free(&document.members);
	chrome_parser_free(document.parser);
	chrome_builder_free(document.builder);
	systrace_parser_free(document.kernel);
	return r;
}
