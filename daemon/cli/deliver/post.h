/* post.h - HTTP POSTs to one URL, through libcurl. One thread.
 * The library and its thirty dependencies are loaded here, so no other command waits for them. */
#pragma once
#include "base/str.h"

struct post;

struct post_reply {
	long status;	     /* 0 if there was no answer ... */
	const char *failure; /* ... and then why */
	bool may_pass;	     /* whether that failure may be gone at the next try */
	bool is_tls_failure;
	bool is_web_page;
	int64_t retry_after_ns;
	struct str body; /* until the next post */
};

/* Each is the path of a PEM file, or NULL. */
struct post_tls {
	const char *authority, *certificate, *key;
};

/* `default_path` is used if `url` has none. Returns an exit status, having logged any failure. */
int post_open(struct post **out, const char *url, const char *default_path,
	      const struct post_tls *tls);
void post_free(struct post *post); /* accepts NULL */

/* The URL without its password or query, for messages. */
const char *post_name(const struct post *post);
void post_add_header(struct post *post, const char *line);
/* Appends `text` with each %XX decoded. */
void post_unescape(struct post *post, struct buf *out, struct str text);
struct post_reply post_send(struct post *post, struct str body, int64_t timeout_ns);
