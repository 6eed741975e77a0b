#include "cli/deliver/collector.h"

#include <stdio.h>

#include "base/file.h"
#include "base/log.h"
#include "base/units.h"
#include "format/scan.h"

#define HEADER_FILE_MAX ((size_t)MIB)
#define PREFIX "OTEL_EXPORTER_OTLP_"
#define TRACES_PATH "/v1/traces"

static const char *endpoint;
static struct post_tls tls;
static ARRAY(char *) headers;

static bool add_header(const char *line)
{
	size_t name_len = strcspn(line, ":= \t");

	if (!name_len || line[name_len] != ':' || strpbrk(line, "\r\n"))
		return false;
	ARRAY_PUSH(headers, mem_printf("%s", line));
	return true;
}

static bool add_header_file(const char *path)
{
	const struct str mark = STR("\xef\xbb\xbf");
	struct buf file = { 0 };
	bool valid = file_load(path, HEADER_FILE_MAX, &file) == 0;
	char *rest = buf_text(&file);

	rest += str_starts(buf_str(&file), mark) ? mark.len : 0;
	for (char *line; valid && (line = strsep(&rest, "\r\n"));) {
		line += strspn(line, " \t");
		valid = !*line || add_header(line);
	}
	buf_free(&file);
	return valid;
}

static const char *parse_header(const char *text, UNUSED void *target)
{
	bool valid = *text == '@' ? add_header_file(text + 1) : add_header(text);

	return valid ? NULL : "'Name: value', or @FILE with one of those on each line";
}

const struct option_spec collector_options[] = {
	{ "endpoint", 0, OPTION_TEXT, &endpoint, "URL",
	  "the OTLP/HTTP collector; " TRACES_PATH " is added if the URL has no path" },
	{ "header", 'H', OPTION_CUSTOM, NULL, "LINE",
	  "add 'Name: value' to each request; @FILE keeps secrets off the command line",
	  parse_header },
	{ "ca-cert", 0, OPTION_TEXT, &tls.authority, "FILE",
	  "trust the authorities in this PEM file" },
	{ "client-cert", 0, OPTION_TEXT, &tls.certificate, "FILE",
	  "show the collector this PEM certificate" },
	{ "client-key", 0, OPTION_TEXT, &tls.key, "FILE",
	  "its key, if that has a file of its own" },
	{ 0 },
};

/* An empty variable counts as unset. */
static const char *variable(const char *signal, const char *name)
{
	char full[64];

	snprintf(full, sizeof(full), PREFIX "%s%s", signal, name);

	const char *value = getenv(full);
	return value && *value ? value : NULL;
}

static const char *setting(const char *name)
{
	return variable("TRACES_", name) ?: variable("", name);
}

static struct str trimmed(struct str text)
{
	scan_run(&text, ' ');
	return scan_trim_end(text);
}

/* "name=value,name=value", with %XX in the values. */
static bool add_listed_headers(struct post *post, struct str list)
{
	struct buf line = { 0 };
	bool valid = true;

	while (valid && list.len) {
		struct str pair = trimmed(scan_field(&list, ','));
		struct str name = trimmed(scan_until(&pair, '='));

		if (!name.len && !pair.len)
			continue;
		valid = scan_word(&pair, STR("="));
		line.len = 0;
		buf_printf(&line, "%.*s: ", STR_FORMAT(name));
		post_unescape(post, &line, trimmed(pair));
		valid = valid && strlen(buf_text(&line)) == line.len && add_header(line.data);
	}
	buf_free(&line);
	return valid;
}

/* The traces' own endpoint is used as it is; the general one is a base for the path. */
static int open_from_environment(struct post **out)
{
	const char *own = variable("TRACES_", "ENDPOINT"), *base = variable("", "ENDPOINT");
	const char *protocol = setting("PROTOCOL");

	if (!own && !base) {
		log_error("name the collector with --endpoint (such as http://localhost:4318)");
		return EXIT_USAGE;
	}
	if (protocol && !strcasecmp(protocol, "grpc")) {
		log_error("the collector in " PREFIX "* speaks gRPC, which weft does not (give its "
			  "OTLP/HTTP address with --endpoint)");
		return EXIT_USAGE;
	}
	tls.authority = tls.authority ?: setting("CERTIFICATE");
	if (!tls.certificate) {
		tls.certificate = setting("CLIENT_CERTIFICATE");
		tls.key = tls.key ?: setting("CLIENT_KEY");
	}

	char *url = own ? mem_printf("%s", own)
			: mem_printf("%s%s", base, &TRACES_PATH[base[strlen(base) - 1] == '/']);
	int status = post_open(out, url, "/", &tls);
	free(url);
	if (status || add_listed_headers(*out, str_from(setting("HEADERS"))))
		return status;
	log_error("the headers in " PREFIX "* are malformed (write them as name=value,name=value)");
	post_free(*out);
	return EXIT_USAGE;
}

/* The environment's credentials are for the environment's collector, and go to no other. */
int collector_open(struct post **out)
{
	int status =
		endpoint ? post_open(out, endpoint, TRACES_PATH, &tls) : open_from_environment(out);

	if (status)
		return status;
	post_add_header(*out, "Content-Type: application/x-protobuf");
	for (size_t i = 0; i < headers.len; i++)
		post_add_header(*out, headers.items[i]);
	return EXIT_DONE;
}
