#include "server/capture.h"

#include "base/file.h"
#include "server/choice.h"
#include "server/kernel_choice.h"
#include "server/request.h"
#include "trace/kernel/record.h"
#include "trace/store/tap.h"

struct capture {
	struct server *server;
	struct consumer consumer;
	struct choice *choice;
	struct tap *tap;
	bool is_at_quota; /* its bound is its user's, not one that it asked for */
};

void capture_free(struct capture *capture)
{
	if (!capture)
		return;
	recorder_remove(&capture->server->recorder, &capture->consumer);
	tap_free(capture->tap);
	choice_free(capture->choice);
	free(capture);
}

static void end_capture(struct connection *connection)
{
	capture_free(connection->capture);
	connection->capture = NULL;
}

static bool chooses(void *choice, const struct source *source)
{
	return source->user->uid == KERNEL_UID || choice_has(choice, source);
}

static int open_tap(struct connection *connection, const cJSON *options)
{
	int64_t max_bytes = json_get_int(options, "max_bytes", 0);
	struct capture *capture = connection->capture;
	int64_t quota = MAX(connection->server->settings->user_capture_bytes, 1);

	capture->is_at_quota = !connection->is_admin && (max_bytes <= 0 || quota < max_bytes);

	struct tap_request request = {
		.uid = connection->is_admin ? GATE_EVERYONE : (int64_t)connection->peer.uid,
		.interest = recorder_interest(&capture->consumer),
		.max_bytes = capture->is_at_quota ? quota : MAX(max_bytes, 0),
		.resumes_at = json_get_int(options, "position", 0),
		.chooses = chooses,
		.context = capture->choice,
	};
	return tap_new(&capture->tap, connection->server->store, &request);
}

static void fail_to_write(struct connection *connection, int error)
{
	end_capture(connection);
	connection_fail(
		connection,
		"the daemon cannot write to %s: %s (free some space there, or set its TMPDIR)",
		file_scratch_dir(), strerror(-error));
}

void request_capture(struct connection *connection, const cJSON *request)
{
	if (connection->capture) {
		connection_fail(connection,
				"this connection has a capture already (end it with 'cut')");
		return;
	}
	if (!connection_may_copy(connection))
		return;

	struct capture *capture = connection->capture = MEM_NEW(struct capture);
	capture->server = connection->server;
	capture->choice = choice_new(request);
	capture->consumer.level = LEVEL_INFO;
	list_init(&capture->consumer.link);
	if (!request_consume(connection, request, &capture->consumer)) {
		end_capture(connection);
		return;
	}

	int r = open_tap(connection, request);
	if (r < 0) {
		fail_to_write(connection, r);
		return;
	}

	cJSON *reply = kernel_choice_reply(connection, &capture->consumer);
	json_add_wide(reply, "position", (int64_t)tap_position(capture->tap));
	connection_reply(connection, reply, -1);
}

static cJSON *describe_overflow(const struct capture *capture, int overflow)
{
	cJSON *reply = cJSON_CreateObject();
	char *why;

	if (!overflow)
		return reply;
	if (overflow != -EDQUOT)
		why = mem_printf("the daemon cannot write to %s: %s (make room, or set its TMPDIR)",
				 file_scratch_dir(), strerror(-overflow));
	else
		why = mem_printf("%s (record fewer categories)",
				 capture->is_at_quota
					 ? "the daemon's user-capture-size was reached"
					 : "they came faster than they could be written");
	json_add_str(reply, "overflow", str_from(why));
	free(why);
	return reply;
}

/* Hands over all that was captured since the last cut. With "go_on", the capture continues. */
void request_cut(struct connection *connection, const cJSON *request)
{
	struct capture *capture = connection->capture;
	bool goes_on = json_get_bool(request, "go_on");
	int overflow;

	if (!capture) {
		connection_fail(connection,
				"this connection has no capture (start one with 'capture')");
		return;
	}
	if (goes_on && !connection_may_copy(connection))
		return;
	tap_look_again(capture->tap);

	int64_t start_ns = units_now_ns(CLOCK_BOOTTIME);
	int64_t now_ns = server_catch_up(capture->server, POOL_FOR_A_DUMP);
	emitters_show_spans(&capture->server->emitters);

	int fd = tap_cut(capture->tap, now_ns, json_get_bool(request, "warm_up"), &overflow);
	if (fd < 0) {
		fail_to_write(connection, fd);
		return;
	}

	cJSON *reply = describe_overflow(capture, overflow);
	json_add_wide(reply, "position", (int64_t)tap_position(capture->tap));
	json_add_int(reply, "sweep_ns", now_ns - start_ns);
	if (!goes_on)
		end_capture(connection);
	connection_reply(connection, reply, fd);
}
