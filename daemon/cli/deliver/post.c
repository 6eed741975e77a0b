#include "cli/deliver/post.h"

#define CURL_DISABLE_TYPECHECK /* its macros cannot wrap a call through a pointer */
#include <curl/curl.h>
#include <strings.h>

#include "base/library.h"
#include "base/log.h"
#include "base/units.h"

#define LIBRARY "libcurl.so.4"
#define REPLY_MAX ((size_t)MIB)

/* clang-format off */
#define FUNCTIONS(X) \
	X(curl_easy_init) X(curl_easy_setopt) X(curl_easy_perform) X(curl_easy_getinfo) \
	X(curl_easy_strerror) X(curl_easy_cleanup) X(curl_slist_append) X(curl_slist_free_all) \
	X(curl_url) X(curl_url_set) X(curl_url_get) X(curl_url_cleanup) X(curl_free) \
	X(curl_easy_unescape)
/* clang-format on */

LIBRARY_DEFINE(curl, LIBRARY, FUNCTIONS)

struct post {
	CURL *easy;
	struct curl_slist *headers;
	char *url, *name;
	struct buf reply;
	char failure[CURL_ERROR_SIZE];
};

static char *get_part(CURLU *url, CURLUPart part)
{
	char *text = NULL;

	curl.curl_url_get(url, part, &text, 0);

	char *copy = mem_printf("%s", text ? text : "");
	curl.curl_free(text);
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
	CURLU *url = curl.curl_url();
	bool valid =
		!curl.curl_url_set(url, CURLUPART_URL, text, 0) &&
		(part_is(url, CURLUPART_SCHEME, "http") || part_is(url, CURLUPART_SCHEME, "https"));

	if (valid) {
		if (part_is(url, CURLUPART_PATH, "/"))
			curl.curl_url_set(url, CURLUPART_PATH, default_path, 0);
		post->url = get_part(url, CURLUPART_URL);
		curl.curl_url_set(url, CURLUPART_USER, NULL, 0);
		curl.curl_url_set(url, CURLUPART_PASSWORD, NULL, 0);
		curl.curl_url_set(url, CURLUPART_QUERY, NULL, 0);
		post->name = get_part(url, CURLUPART_URL);
	}
	curl.curl_url_cleanup(url);
	return valid;
}

static size_t keep_reply(char *bytes, size_t size, size_t count, void *context)
{
	struct buf *reply = context;

	buf_add(reply, bytes, MIN(size * count, REPLY_MAX - reply->len));
	return size * count;
}

static void set_tls(struct post *post, const struct post_tls *tls)
{
	if (tls->authority) {
		curl.curl_easy_setopt(post->easy, CURLOPT_CAINFO, tls->authority);
		curl.curl_easy_setopt(post->easy, CURLOPT_CAPATH, (char *)NULL);
	}
	curl.curl_easy_setopt(post->easy, CURLOPT_SSLCERT, tls->certificate);
	curl.curl_easy_setopt(post->easy, CURLOPT_SSLKEY, tls->key);
}

int post_open(struct post **out, const char *url, const char *default_path,
	      const struct post_tls *tls)
{
	if (!curl_load()) {
		log_error("cannot load libcurl: %s (install it; Debian calls it libcurl4)",
			  dlerror());
		return EXIT_FAILED;
	}

	struct post *post = MEM_NEW(struct post);
	post->easy = curl.curl_easy_init();
	if (!post->easy || !parse_url(post, url, default_path)) {
		log_error("the endpoint is not an HTTP URL (give one like http://localhost:4318)");
		post_free(post);
		return EXIT_USAGE;
	}
	curl.curl_easy_setopt(post->easy, CURLOPT_URL, post->url);
	curl.curl_easy_setopt(post->easy, CURLOPT_USERAGENT, PACKAGE_NAME "/" PACKAGE_VERSION);
	curl.curl_easy_setopt(post->easy, CURLOPT_ERRORBUFFER, post->failure);
	curl.curl_easy_setopt(post->easy, CURLOPT_WRITEFUNCTION, keep_reply);
	curl.curl_easy_setopt(post->easy, CURLOPT_WRITEDATA, &post->reply);
	curl.curl_easy_setopt(post->easy, CURLOPT_ACCEPT_ENCODING, "");
	set_tls(post, tls);
	post_add_header(post, "Expect:"); /* or each large post first waits for leave to go on */
	*out = post;
	return EXIT_DONE;
}

void post_free(struct post *post)
{
	if (!post)
		return;
	curl.curl_easy_cleanup(post->easy);
	curl.curl_slist_free_all(post->headers);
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
	post->headers = curl.curl_slist_append(post->headers, line);
}

void post_unescape(struct post *post, struct buf *out, struct str text)
{
	int len = 0;
	char *plain = text.len ? curl.curl_easy_unescape(post->easy, text.text, (int)text.len, &len)
			       : NULL;

	buf_add(out, plain, plain ? len : 0);
	curl.curl_free(plain);
}

static bool is_tls_failure(CURLcode code)
{
	return code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE ||
	       code == CURLE_SSL_CERTPROBLEM || code == CURLE_SSL_CONNECT_ERROR;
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
	const char *type = NULL;

	post->reply.len = 0;
	curl.curl_easy_setopt(post->easy, CURLOPT_HTTPHEADER, post->headers);
	curl.curl_easy_setopt(post->easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)body.len);
	curl.curl_easy_setopt(post->easy, CURLOPT_POSTFIELDS, body.text);
	curl.curl_easy_setopt(post->easy, CURLOPT_TIMEOUT_MS, (long)MAX(timeout_ns / NS_PER_MS, 1));

	CURLcode code = curl.curl_easy_perform(post->easy);
	if (code != CURLE_OK) {
		reply.failure = *post->failure ? post->failure : curl.curl_easy_strerror(code);
		reply.may_pass = may_pass(code);
		reply.is_tls_failure = is_tls_failure(code);
		return reply;
	}
	curl.curl_easy_getinfo(post->easy, CURLINFO_RESPONSE_CODE, &reply.status);
	curl.curl_easy_getinfo(post->easy, CURLINFO_RETRY_AFTER, &retry_after_s);
	curl.curl_easy_getinfo(post->easy, CURLINFO_CONTENT_TYPE, &type);
	reply.is_web_page =
		post->reply.len && type && !strncasecmp(type, "text/html", strlen("text/html"));
	reply.retry_after_ns = MIN(MAX(retry_after_s, 0), INT32_MAX) * NS_PER_S;
	reply.body = buf_str(&post->reply);
	return reply;
}
