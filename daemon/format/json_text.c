#include "format/json_text.h"

#include <yajl/yajl_parse.h>

bool json_text_is_valid(struct str text)
{
	yajl_handle parser = yajl_alloc(NULL, NULL, NULL);
	bool valid =
		text.len && !memchr(text.text, '\v', text.len) &&
		!memchr(text.text, '\f', text.len) &&
		yajl_parse(parser, (const unsigned char *)text.text, text.len) == yajl_status_ok &&
		yajl_complete_parse(parser) == yajl_status_ok;

	yajl_free(parser);
	return valid;
}
