#include "source/kernel/layout.h"

#include <errno.h>

struct str layout_text(struct str raw, struct layout_field field)
{
	if (field.size == sizeof(uint32_t)) {
		uint64_t place = layout_number(raw, field);

		field = (struct layout_field){ place & 0xffff, place >> 16 };
	}
	if ((size_t)field.offset + field.size > raw.len)
		return STR("");
	return (struct str){ raw.text + field.offset,
			     strnlen(raw.text + field.offset, field.size) };
}

#ifdef HAVE_LIBTRACEEVENT
#include <event-parse.h>
#include <linux/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "base/library.h"

#define FORMAT_MAX 65536

#define TEP_FUNCTIONS(X) \
	X(tep_alloc) X(tep_free) X(tep_parse_event) X(tep_find_event_by_name) X(tep_find_any_field)
LIBRARY_DEFINE(tep, "libtraceevent.so.1", TEP_FUNCTIONS)

/* The mount is in a nameless namespace of its own, and ends with the descriptor. */
static int mount_privately(void)
{
	int context = (int)syscall(SYS_fsopen, "tracefs", FSOPEN_CLOEXEC), fd = -1;

	if (context >= 0 && syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0)
		fd = (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY);
	file_close(&context);
	return fd;
}

static int load_path(char *path, struct buf *text)
{
	text->len = 0;

	int r = file_load(path, FORMAT_MAX, text);
	free(path);
	return r;
}

/* Only root may read tracefs, so a service gets copies from systemd. */
static int load_format(const struct layout_request *request, int *mount_fd, struct buf *text)
{
	const char *copies = getenv("CREDENTIALS_DIRECTORY");
	const char *system = request->system, *name = request->name;

	if (copies && load_path(mem_printf("%s/%s", copies, name), text) == 0)
		return 0;

	int r = load_path(mem_printf("/sys/kernel/tracing/events/%s/%s/format", system, name),
			  text);
	if (r == -ENOENT && (*mount_fd >= 0 || (*mount_fd = mount_privately()) >= 0))
		r = load_path(
			mem_printf("/proc/self/fd/%d/events/%s/%s/format", *mount_fd, system, name),
			text);
	return r;
}

static int parse(struct tep_handle *parser, const struct layout_request *request, struct buf *text,
		 struct layout *layout)
{
	/* It fails on a print format that it does not know, and still has the fields. */
	tep.tep_parse_event(parser, buf_text(text), text->len, request->system);

	struct tep_event *event =
		tep.tep_find_event_by_name(parser, request->system, request->name);
	if (!event)
		return -EPROTO;
	layout->id = event->id;
	for (size_t i = 0; i < LAYOUT_FIELDS_MAX && request->fields[i]; i++) {
		struct tep_format_field *field = tep.tep_find_any_field(event, request->fields[i]);

		if (!field || field->size <= 0)
			return -EPROTO;
		layout->fields[i] = (struct layout_field){ field->offset, field->size };
	}
	return 0;
}

int layouts_read(struct layout *layouts, const struct layout_request *requests, size_t count)
{
	struct tep_handle *parser = tep_load() ? tep.tep_alloc() : NULL;
	struct buf text = { 0 };
	int mount_fd = -1, r = 0;

	if (!parser)
		return -ELIBACC;
	for (size_t i = 0; r == 0 && i < count; i++) {
		r = load_format(&requests[i], &mount_fd, &text);
		if (r == 0)
			r = parse(parser, &requests[i], &text, &layouts[i]);
	}
	tep.tep_free(parser);
	file_close(&mount_fd);
	buf_free(&text);
	return r;
}
#else
int layouts_read(UNUSED struct layout *layouts, UNUSED const struct layout_request *requests,
		 UNUSED size_t count)
{
	return -ELIBACC;
}
#endif
