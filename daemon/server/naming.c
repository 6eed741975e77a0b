#include "server/naming.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/file.h"

#define PATIENCE_NS (10 * NS_PER_S)
#define LAST_PATIENCE_NS (2 * NS_PER_S)

struct naming {
	uv_process_t process;
	struct triggers *triggers;
	int names_fd;
	int64_t began_ns;
};

static void on_closed(uv_handle_t *handle)
{
	free(CONTAINER_OF(handle, struct naming, process));
}

static void conclude(struct naming *naming)
{
	struct buf names = { 0 };
	struct stat info;

	if (fstat(naming->names_fd, &info) == 0 &&
	    file_read_at(naming->names_fd, buf_reserve(&names, info.st_size), info.st_size, 0) == 0)
		names.len = info.st_size;
	naming->triggers->naming = NULL;
	sentry_tell_names(&naming->triggers->sentry, buf_str(&names));
	buf_free(&names);
	file_close(&naming->names_fd);
	uv_close((uv_handle_t *)&naming->process, on_closed);
}

static void on_exit_of_weft(uv_process_t *process, int64_t status UNUSED, int signal_number UNUSED)
{
	conclude(CONTAINER_OF(process, struct naming, process));
}

static void ask(struct triggers *triggers, struct str table)
{
	struct naming *naming = triggers->naming = MEM_NEW(struct naming);
	int table_fd = file_in_memory("weft-functions", table);

	*naming = (struct naming){ .triggers = triggers,
				   .names_fd = memfd_create("weft-names", MFD_CLOEXEC),
				   .began_ns = units_now_ns(CLOCK_MONOTONIC) };

	uv_stdio_container_t stdio[] = { { UV_INHERIT_FD, { .fd = table_fd } },
					 { UV_INHERIT_FD, { .fd = naming->names_fd } },
					 { UV_INHERIT_FD, { .fd = STDERR_FILENO } } };
	uv_process_options_t options = { .exit_cb = on_exit_of_weft,
					 .args = (char *[]){ "weft", "trigger", "--name-functions",
							     NULL },
					 .stdio = stdio,
					 .stdio_count = COUNT_OF(stdio) };
	if (server_run_weft(triggers->server, &naming->process, options) < 0)
		conclude(naming);
	file_close(&table_fd);
}

void naming_start(struct triggers *triggers)
{
	struct naming *naming = triggers->naming;
	struct buf table = { 0 };

	if (naming && units_now_ns(CLOCK_MONOTONIC) - naming->began_ns > PATIENCE_NS)
		uv_process_kill(&naming->process, SIGKILL);
	if (!naming && sentry_ask_names(&triggers->sentry, &table))
		ask(triggers, buf_str(&table));
	buf_free(&table);
}

void naming_finish(struct triggers *triggers)
{
	int64_t until_ns = units_now_ns(CLOCK_MONOTONIC) + LAST_PATIENCE_NS;

	for (naming_start(triggers); triggers->naming; naming_start(triggers)) {
		uv_process_t *process = &triggers->naming->process;

		while (!waitpid(process->pid, NULL, WNOHANG)) {
			if (units_now_ns(CLOCK_MONOTONIC) > until_ns) {
				uv_process_kill(process, SIGKILL);
				break;
			}
			uv_sleep(5);
		}
		conclude(triggers->naming);
	}
}
