#include "cli/post.h"

#include <curl/curl.h>
#include <dlfcn.h>

#include "base/log.h"
#include "base/units.h"

#define LIBRARY "libcurl.so.4"
#define REPLY_MAX ((size_t)MIB)

#define FUNCTIONS(X)     \
	X(easy_init)     \
	X(easy_setopt)   \
	X(easy_perform)  \
	X(easy_getinfo)  \
	X(easy_strerror) \
	X(easy_cleanup)  \
	X(slist_append) X(slist_free_all) X(url) X(url_set) X(url_get) X(url_cleanup) X(free)

static struct {
#define DECLARE(name) __typeof__(&curl_##name) name;
	FUNCTIONS(DECLARE)
} curl;

struct post {
	CURL *easy;
	struct curl_slist *headers;
	char *url, *name;
	struct buf reply;
	char failure[CURL_ERROR_SIZE];
};

static bool load_library(void)
{
	void *library = dlopen(LIBRARY, RTLD_NOW);
	bool loaded = library;

#define LOAD(name) loaded = loaded && (curl.name = dlsym(library, "curl_" #name));
	FUNCTIONS(LOAD)
	return loaded;
}

static char *get_part(CURLU *url, CURLUPart part)
{
	char *text = NULL;

	curl.url_get(url, part, &text, 0);

	char *copy = mem_printf("%s", text ? text : "");
	curl.free(text);
	return copy;
}

static bool part_is(CURLU *url, CURLUPart part, const char *expected)
{
	char *text = get_part(url, part);
	bool equal = !strcmp(text, expected);

	free(text);
	return equal;
}

static bool parse_url(struct post *post, const char *text, const char *default_path)
{
	CURLU *url = curl.url();
	bool valid =
		!curl.url_set(url, CURLUPART_URL, text, 0) &&
		(part_is(url, CURLUPART_SCHEME, "http") || part_is(url, CURLUPART_SCHEME, "https"));

	if (valid) {
		if (part_is(url, CURLUPART_PATH, "/"))
			curl.url_set(url, CURLUPART_PATH, default_path, 0);
		post->url = get_part(url, CURLUPART_URL);
		curl.url_set(url, CURLUPART_USER, NULL, 0);
		curl.url_set(url, CURLUPART_PASSWORD, NULL, 0);
		curl.url_set(url, CURLUPART_QUERY, NULL, 0);
		post->name = get_part(url, CURLUPART_URL);
	}
	curl.url_cleanup(url);
	return valid;
}

static size_t keep_reply(char *bytes, size_t size, size_t count, void *context)
{
	struct buf *reply = context;

	buf_add(reply, bytes, MIN(size * count, REPLY_MAX - reply->len));
	return size * count;
}

int post_open(struct post **out, const char *url, const char *default_path)
{
	if (!load_library()) {
		log_error("cannot load libcurl: %s (install it; Debian calls it libcurl4)",
			  dlerror());
		return EXIT_FAILED;
	}

	struct post *post = MEM_NEW(struct post);
	post->easy = curl.easy_init();
	if (!post->easy || !parse_url(post, url, default_path)) {
		log_error("the endpoint is not an HTTP URL (give one like http://localhost:4318)");
		post_free(post);
		return EXIT_USAGE;
	}
	curl.easy_setopt(post->easy, CURLOPT_URL, post->url);
	curl.easy_setopt(post->easy, CURLOPT_USERAGENT, PACKAGE_NAME "/" PACKAGE_VERSION);
	curl.easy_setopt(post->easy, CURLOPT_ERRORBUFFER, post->failure);
	curl.easy_setopt(post->easy, CURLOPT_WRITEFUNCTION, keep_reply);
	curl.easy_setopt(post->easy, CURLOPT_WRITEDATA, &post->reply);
	curl.easy_setopt(post->easy, CURLOPT_ACCEPT_ENCODING, "");
	post_add_header(post, "Expect:"); /* or each large post first waits for leave to go on */
	*out = post;
	return EXIT_DONE;
}

void post_free(struct post *post)
{
	if (!post)
		return;
	curl.easy_cleanup(post->easy);
	curl.slist_free_all(post->headers);
	buf_free(&post->reply);
	free(post->url);
	free(post->name);
	free(post);
}

const char *post_name(const struct post *post)
{
	return post->name;
}

void post_add_header(struct post *post, const char *line)
{
	post->headers = curl.slist_append(post->headers, line);
}

static bool may_pass(CURLcode code)
{
	return code == CURLE_COULDNT_CONNECT || code == CURLE_OPERATION_TIMEDOUT ||
	       code == CURLE_SEND_ERROR || code == CURLE_RECV_ERROR || code == CURLE_GOT_NOTHING ||
	       code == CURLE_PARTIAL_FILE || code == CURLE_HTTP2 || code == CURLE_HTTP2_STREAM;
}

struct post_reply post_send(struct post *post, struct str body, int64_t timeout_ns)
{
	struct post_reply reply = { 0 };
	curl_off_t retry_after_s = 0;

	post->reply.len = 0;
	curl.easy_setopt(post->easy, CURLOPT_HTTPHEADER, post->headers);
	curl.easy_setopt(post->easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)body.len);
	curl.easy_setopt(post->easy, CURLOPT_POSTFIELDS, body.text);
	curl.easy_setopt(post->easy, CURLOPT_TIMEOUT_MS, (long)MAX(timeout_ns / NS_PER_MS, 1));

	CURLcode code = curl.easy_perform(post->easy);
	if (code != CURLE_OK) {
		reply.failure = *post->failure ? post->failure : curl.easy_strerror(code);
		reply.may_pass = may_pass(code);
		return reply;
	}
	curl.easy_getinfo(post->easy, CURLINFO_RESPONSE_CODE, &reply.status);
	curl.easy_getinfo(post->easy, CURLINFO_RETRY_AFTER, &retry_after_s);
	reply.retry_after_ns = MIN(MAX(retry_after_s, 0), INT32_MAX) * NS_PER_S;
	reply.body = buf_str(&post->reply);
	return reply;
}
