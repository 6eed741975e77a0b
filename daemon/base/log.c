#include "base/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <syslog.h>

#include "base/text.h"

/* systemd names the device and inode of the stream that it connected to the journal. */
static bool goes_to_journal(void)
{
	const char *stream = getenv("JOURNAL_STREAM");
	struct stat info;
	char own[48];

	if (!stream || fstat(fileno(stderr), &info) < 0)
		return false;
	snprintf(own, sizeof(own), "%ju:%ju", (uintmax_t)info.st_dev, (uintmax_t)info.st_ino);
	return !strcmp(own, stream);
}

static PRINTF(2, 0) void log_line(int priority, const char *format, va_list arguments)
{
	char message[2048];
	char line[sizeof(message) * TEXT_ESCAPE_GROWTH];

	vsnprintf(message, sizeof(message), format, arguments);
	text_escape(line, sizeof(line), str_from(message));
	if (goes_to_journal())
		fprintf(stderr, "<%d>%s\n", priority, line);
	else
		fprintf(stderr, "%s: %s%s\n", program_invocation_short_name,
			priority == LOG_WARNING ? "warning: " : "", line);
}

#define DEFINE_LOG(name, priority)                     \
	void name(const char *format, ...)             \
	{                                              \
		va_list arguments;                     \
		va_start(arguments, format);           \
		log_line(priority, format, arguments); \
		va_end(arguments);                     \
	}

DEFINE_LOG(log_error, LOG_ERR)
DEFINE_LOG(log_warning, LOG_WARNING)
DEFINE_LOG(log_info, LOG_INFO)
