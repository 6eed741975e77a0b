/* tree.h - gathers the members of a document, other than its events, into a cJSON object.
 * Integers stay exact. A member too large to hold is left out. One thread. */
#pragma once
#include <cJSON.h>

#include "format/chrome/tokens.h"

#define TREE_BYTES_MAX ((size_t)64 << 20)

/* All zeros at first, but for `root`, an empty object that it then owns. */
struct tree {
	cJSON *root;
	ARRAY(cJSON *) open;
	cJSON *member; /* the one that is being built */
	struct buf member_key, key;
	size_t bytes, member_bytes;
	bool too_large;
	size_t left_out; /* for the owner to count in */
};

/* Starts the member `key`; its value's tokens follow. */
void tree_start(struct tree *tree, struct str key);
void tree_take(struct tree *tree, enum token token, struct str text);
/* After the value's last token. Returns false if it had to be left out. */
bool tree_end(struct tree *tree);
void tree_free(struct tree *tree);
