#include "server/reload.h"

#include "base/log.h"
#include "server/kernel_choice.h"

static void needs_restart(const char *key, bool changed)
{
	if (changed)
		log_warning("the new '%s' takes effect when the daemon is restarted", key);
}

static void keep_fixed(struct settings *fresh, const struct settings *old)
{
	needs_restart("buffer", fresh->buffer_bytes != old->buffer_bytes);
	needs_restart("clock", fresh->use_clock_gettime != old->use_clock_gettime);
	needs_restart("paused", fresh->paused != old->paused);
	fresh->buffer_bytes = old->buffer_bytes;
	fresh->use_clock_gettime = old->use_clock_gettime;
	fresh->paused = old->paused;
}

/* What `weft start` chose stays, unless the file's own choice has changed. */
static void change_selection(struct server *server, const struct settings *old)
{
	const struct settings *fresh = server->settings;
	struct consumer *flight = &server->recorder.flight;

	if (strcmp(fresh->categories, old->categories) != 0)
		snprintf(flight->categories, sizeof(flight->categories), "%s", fresh->categories);
	if (fresh->level != old->level)
		flight->level = fresh->level;
	if (fresh->kernel_sources != old->kernel_sources && recorder_is_on(&server->recorder))
		kernel_choice_apply(server, flight->categories, flight->level);
	if (fresh->stops_when_full != old->stops_when_full)
		recorder_stop_when_full(&server->recorder, fresh->stops_when_full);
	recorder_publish(&server->recorder);
}

void reload_settings(struct server *server)
{
	struct settings *old = server->settings, *fresh = settings_load(old->is_private);

	if (!fresh) {
		log_warning("not reloaded: the old settings stay");
		return;
	}
	keep_fixed(fresh, old);
	server->settings = fresh;
	server_catch_up(server, POOL_EVERYTHING);
	change_selection(server, old);
	storage_stop(&server->storage);
	storage_start(&server->storage, server->store, fresh->storage_dir);
	free(server->dump_dir);
	server->dump_dir = settings_dump_dir(fresh, server->runtime.dir);
	config_apply(fresh->config, server);
	settings_free(old);
	log_info("reloaded the settings");
}
