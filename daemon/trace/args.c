#include "trace/args.h"

#include <float.h>
#include <inttypes.h>

bool args_find(struct str args, struct str key, struct arg *arg)
{
	bool found = false;

	for (struct arg each; args_next(&args, &each);) {
		if (str_equal(each.key, key)) {
			*arg = each;
			found = true;
		}
	}
	return found;
}

/* 0.1 stays "0.1"; all 17 digits appear only where the value needs them. */
static void format_real(struct buf *out, double value)
{
	size_t start = out->len;

	for (int digits = DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
		out->len = start;
		buf_printf(out, "%.*g", digits, value);
		if (strtod(buf_text(out) + start, NULL) == value)
			return;
	}
}

void args_format_value(struct buf *out, const struct arg *arg)
{
	switch (arg->type) {
	case ARG_INT:
		buf_printf(out, "%" PRId64, arg->integer);
		break;
	case ARG_UINT:
		buf_printf(out, "%" PRIu64, arg->bits);
		break;
	case ARG_REAL:
		format_real(out, arg->real);
		break;
	case ARG_BOOL:
		buf_printf(out, "%s", arg->bits ? "true" : "false");
		break;
	case ARG_POINTER:
		buf_printf(out, "0x%" PRIx64, arg->bits);
		break;
	case ARG_TEXT:
	case ARG_JSON:
		buf_add(out, arg->text.text, arg->text.len);
		break;
	}
}

void args_format(struct buf *out, struct str args)
{
	for (struct arg arg; args_next(&args, &arg);) {
		buf_add(out, arg.key.text, arg.key.len);
		buf_add(out, "=", 1);
		args_format_value(out, &arg);
		if (args.len)
			buf_add(out, ", ", 2);
	}
}
