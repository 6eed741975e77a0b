#include "format/chrome/tree.h"

#include "base/json.h"
#include "base/text.h"
#include "format/chrome/number.h"

enum {
	NODE_BYTES = 128 /* with its key, its text and what malloc adds to each */
};

static void set_key(struct buf *key, struct str text)
{
	key->len = 0;
	text_add_utf8(key, text);
}

void tree_start(struct tree *tree, struct str key)
{
	set_key(&tree->member_key, key);
	tree->member_bytes = key.len;
	tree->too_large = false;
}

static cJSON *new_number(struct str text)
{
	struct arg number;

	if (token_is_nonfinite(text))
		return json_new_str(text);
	/* cJSON holds and prints a number as a double. */
	if (text.len <= 15 && chrome_parse_number(text, &number) && number.type == ARG_INT)
		return cJSON_CreateNumber((double)number.integer);

	char *digits = mem_copy(text.text, text.len);
	cJSON *item = cJSON_CreateRaw(digits);
	free(digits);
	return item;
}

static cJSON *new_item(enum token token, struct str text)
{
	switch (token) {
	case TOKEN_OBJECT:
		return cJSON_CreateObject();
	case TOKEN_ARRAY:
		return cJSON_CreateArray();
	case TOKEN_STRING:
		return json_new_str(text);
	case TOKEN_NUMBER:
		return new_number(text);
	case TOKEN_NULL:
		return cJSON_CreateNull();
	default:
		return cJSON_CreateBool(token == TOKEN_TRUE);
	}
}

void tree_take(struct tree *tree, enum token token, struct str text)
{
	tree->member_bytes +=
		text.len + (token == TOKEN_KEY || token_closes(token) ? 0 : NODE_BYTES);
	tree->too_large |= tree->bytes + tree->member_bytes > TREE_BYTES_MAX;
	if (tree->too_large)
		return;
	if (token == TOKEN_KEY) {
		set_key(&tree->key, text);
		return;
	}
	if (token_closes(token)) {
		tree->open.len--;
		return;
	}

	cJSON *item = new_item(token, text);
	cJSON *parent = tree->open.len ? tree->open.items[tree->open.len - 1] : NULL;
	if (!parent)
		tree->member = item;
	else if (cJSON_IsArray(parent))
		cJSON_AddItemToArray(parent, item);
	else
		cJSON_AddItemToObject(parent, buf_text(&tree->key), item);
	if (token_opens(token))
		ARRAY_PUSH(tree->open, item);
}

bool tree_end(struct tree *tree)
{
	if (tree->too_large) {
		cJSON_Delete(tree->member);
	} else {
		cJSON_AddItemToObject(tree->root, buf_text(&tree->member_key), tree->member);
		tree->bytes += tree->member_bytes;
	}
	tree->member = NULL;
	tree->open.len = 0;
	return !tree->too_large;
}

void tree_free(struct tree *tree)
{
	cJSON_Delete(tree->root);
	cJSON_Delete(tree->member);
	free(tree->open.items);
	buf_free(&tree->member_key);
	buf_free(&tree->key);
}
