#include "server/triggers.h"

#include "base/log.h"
#include "base/rights.h"
#include "server/dump.h"
#include "server/naming.h"

#define CHECK_MS 100
#define PACE_NS (10 * NS_PER_S) /* one user's dumps are this far apart, on average */
#define RULE_BURST 6
#define COMPLAINT_NS (10 * NS_PER_S)
#define LABEL_MAX 256

/* Describing an incident. */

/* From when on all that the dump may hold was recorded, and has not been overwritten. */
static int64_t horizon_ns(const struct server *server, int64_t sees)
{
	const struct store *store = server->store;
	int64_t from_ns = MAX(store->cleared_ns, server->recorder.started_ns);

	list_for_each (struct source, source, &store->sources, link)
		if (sees == SNAPSHOT_EVERYONE || sees == source->user->uid)
			from_ns = MAX(from_ns, source->process->evicted_ns);
	return from_ns;
}

static void add_subject(cJSON *record, const struct rule *rule, const struct incident *incident,
			struct buf *words)
{
	static const char *const keys[] = {
		"span", "span", "span", "counter", "instant", "reason"
	};
	struct str name = { incident->name.text, MIN(incident->name.len, LABEL_MAX) };
	int64_t duration_ns = incident->end_ns - incident->start_ns;

	json_add_str(record, keys[rule->condition], name);
	json_add_str(
		record, "category",
		(struct str){ incident->category.text, MIN(incident->category.len, LABEL_MAX) });
	if (rule->condition <= CONDITION_DEATH) {
		json_add_int(record, "duration_ns", duration_ns);
		cJSON_AddBoolToObject(record, "finished", !incident->is_open);
		buf_printf(words, "%.*s %s %s", STR_FORMAT(name),
			   !incident->is_open ? "took"
			   : store_is_dead(incident->source)
				   ? "was open when its process died, after"
				   : "is still open after",
			   units_duration(duration_ns).text);
	} else if (rule->condition == CONDITION_COUNTER) {
		cJSON_AddNumberToObject(record, "value", incident->value);
		buf_printf(words, "%.*s reached %.15g", STR_FORMAT(name), incident->value);
		if (incident->unit.len) {
			json_add_str(record, "unit", incident->unit);
			buf_printf(words, " %.*s", STR_FORMAT(incident->unit));
		}
	} else {
		buf_add(words, name.text, name.len);
	}
}

/* For `weft`, which cuts the dump to it. */
static void add_window(cJSON *record, const struct incident *incident, const struct rule *rule)
{
	cJSON *window = cJSON_AddObjectToObject(record, "window");

	json_add_wide(window, "start_ns", incident->start_ns);
	json_add_wide(window, "end_ns", incident->end_ns);
	json_add_wide(window, "until_ns",
		      MAX(incident->end_ns, incident->written_ns) + rule->after_ns);
	if (incident->is_paired && incident->source->process->evicted_ns >= incident->start_ns)
		cJSON_AddTrueToObject(window, "may_lack_begin");
}

static cJSON *describe(const struct server *server, const struct incident *incident,
		       const struct rule *rule, int64_t sees)
{
	int64_t covered_ns = incident->start_ns - horizon_ns(server, sees);
	cJSON *record = cJSON_CreateObject();
	struct buf words = { 0 };

	cJSON_AddStringToObject(record, "cause", incident->armed ? "trigger" : "weft_trigger");
	if (incident->armed)
		cJSON_AddStringToObject(record, "rule", rule->name);
	cJSON_AddStringToObject(record, "condition", rule_condition_name(rule->condition));
	json_add_wide(record, "time_ns", units_now_ns(CLOCK_REALTIME));
	if (sees != SNAPSHOT_EVERYONE)
		json_add_int(record, "uid", sees);
	add_subject(record, rule, incident, &words);
	json_add_str(record, "summary", buf_str(&words));
	json_add_str(record, "process", incident->process);
	json_add_int(record, "pid", incident->pid);
	json_add_int(record, "tid", incident->tid);
	json_add_int(record, "before_ns", rule->before_ns);
	json_add_int(record, "before_covered_ns", MAX(0, MIN(covered_ns, rule->before_ns)));
	json_add_int(record, "after_ns", rule->after_ns);
	add_window(record, incident, rule);
	buf_free(&words);
	return record;
}

static void tell(const cJSON *record, const struct rule *rule)
{
	int64_t covered_ns = json_get_int(record, "before_covered_ns", 0);

	log_info("trigger %s fired in %s (pid %d): %s; the buffer covers %s of the %s before it%s",
		 rule->name, json_get_text(record, "process", ""),
		 (int)json_get_int(record, "pid", 0), json_get_text(record, "summary", ""),
		 units_duration(covered_ns).text, units_duration(rule->before_ns).text,
		 covered_ns < rule->before_ns ? " (the rest was overwritten, or not recorded)"
					      : "");
}

/* Firing. */

static bool is_admin(const struct server *server, uid_t uid)
{
	const struct settings *settings = server->settings;

	return !uid || uid == geteuid() ||
	       (settings->has_admin_group && rights_is_member(uid, settings->admin_group));
}

/* Allows `burst` at once, and then one for each PACE_NS. */
static bool keeps_pace(struct triggers *triggers, uid_t uid, int burst)
{
	int64_t *due_ns = map_get(&triggers->paces, uid, burst);
	int64_t now_ns = units_now_ns(CLOCK_BOOTTIME);

	if (!due_ns)
		map_put(&triggers->paces, uid, burst, due_ns = MEM_NEW(int64_t));
	if (*due_ns > now_ns + (burst - 1) * PACE_NS)
		return false;
	*due_ns = MAX(*due_ns, now_ns) + PACE_NS;
	return true;
}

static bool refuse(struct triggers *triggers, const struct rule *rule, const char *why)
{
	int64_t now_ns = units_now_ns(CLOCK_BOOTTIME);

	if (!triggers->complained_ns || now_ns - triggers->complained_ns > COMPLAINT_NS) {
		log_warning("no dump for trigger %s: %s", rule->name, why);
		triggers->complained_ns = now_ns;
	}
	return false;
}

static bool start_dump(struct triggers *triggers, const struct incident *incident,
		       const struct rule *rule, int64_t sees)
{
	struct server *server = triggers->server;
	struct dump_order order = {
		.cause = rule->name,
		.sees = sees,
		.since_ns = incident->start_ns - rule->before_ns,
		.until_ns =
			MIN(incident->written_ns, units_now_ns(CLOCK_BOOTTIME)) + rule->after_ns,
		.keep = rule->keep,
		.record = describe(server, incident, rule, sees),
	};

	tell(order.record, rule);
	if (dump_follow(server, &order))
		return true;
	triggers->failed_ns = units_now_ns(CLOCK_BOOTTIME);
	return false;
}

static bool fire_request(struct triggers *triggers, const struct incident *incident)
{
	struct rule rule = rule_defaults;
	uid_t uid = incident->source->user->uid;

	rule.condition = CONDITION_REQUEST;
	snprintf(rule.name, sizeof(rule.name), "weft_trigger");
	if (!keeps_pace(triggers, uid, 1))
		return refuse(triggers, &rule, "its user has had one in the last 10 s");

	int64_t sees = is_admin(triggers->server, uid) ? SNAPSHOT_EVERYONE : (int64_t)uid;
	return dump_has_room(triggers->server, sees)
		       ? start_dump(triggers, incident, &rule, sees)
		       : refuse(triggers, &rule, "too many dumps are under way");
}

static bool on_incident(struct sentry *sentry, const struct incident *incident)
{
	struct triggers *triggers = CONTAINER_OF(sentry, struct triggers, sentry);
	struct armed *armed = incident->armed;

	/* A directory that cannot be written is not tried again for each event of a flood. */
	if (triggers->failed_ns && units_now_ns(CLOCK_BOOTTIME) - triggers->failed_ns < NS_PER_S)
		return false;
	if (!armed)
		return fire_request(triggers, incident);
	if (!dump_has_room(triggers->server, armed->sees))
		return refuse(triggers, &armed->rule,
			      "too many dumps are under way (raise its --cooldown)");
	if (armed->sees != SNAPSHOT_EVERYONE && !keeps_pace(triggers, armed->sees, RULE_BURST))
		return refuse(
			triggers, &armed->rule,
			"its user's rules fire more than once in 10 s (raise its --cooldown)");
	CONTAINER_OF(armed, struct entry, armed)->fired_unix_ns = units_now_ns(CLOCK_REALTIME);
	return start_dump(triggers, incident, &armed->rule, armed->sees);
}

/* Sweeping. */

/* The time is read first, so that all before it is in the store. */
void triggers_check(struct triggers *triggers)
{
	int64_t now_ns = units_now_ns(CLOCK_BOOTTIME);

	triggers->is_hurried = true;
	server_catch_up(triggers->server, POOL_EVERYTHING);
	sentry_check(&triggers->sentry, now_ns);
	naming_start(triggers);
	triggers->is_hurried = false;
}

static void on_timer(uv_timer_t *timer)
{
	triggers_check(CONTAINER_OF(timer, struct triggers, timer));
}

static void on_hurry(struct sentry *sentry)
{
	struct triggers *triggers = CONTAINER_OF(sentry, struct triggers, sentry);

	if (!triggers->is_hurried)
		uv_timer_start(&triggers->timer, on_timer, 0, CHECK_MS);
	triggers->is_hurried = true;
}

static bool is_behind(struct sentry *sentry, const struct source *source)
{
	return clients_are_behind(&CONTAINER_OF(sentry, struct triggers, sentry)->server->clients,
				  source);
}

static void on_triggered(struct clients *clients, struct source *source)
{
	struct server *server = CONTAINER_OF(clients, struct server, clients);

	if (pages_clock(server->store->pages)->len < 2)
		recorder_read_clocks(&server->recorder);
	sentry_listen(&server->triggers->sentry, source);
}

void triggers_rearm(struct triggers *triggers)
{
	struct sentry *sentry = &triggers->sentry;
	bool had_rules = sentry->rules.len;

	sentry->rules.len = 0;
	for (size_t i = 0; i < triggers->entries.len; i++)
		if (triggers->entries.items[i]->is_armed)
			ARRAY_PUSH(sentry->rules, &triggers->entries.items[i]->armed);
	recorder_read_clocks(&triggers->server->recorder);
	sentry_rearm(sentry);
	if (sentry->gauges)
		kernel_recount(&triggers->server->recorder.kernel);
	if (!sentry->rules.len)
		uv_timer_stop(&triggers->timer);
	else if (!had_rules)
		uv_timer_start(&triggers->timer, on_timer, CHECK_MS, CHECK_MS);
}

void triggers_start(struct server *server)
{
	struct triggers *triggers = server->triggers = MEM_NEW(struct triggers);

	triggers->server = server;
	triggers->sentry = (struct sentry){ .store = server->store,
					    .fire = on_incident,
					    .hurry = on_hurry,
					    .is_behind = is_behind };
	sentry_init(&triggers->sentry);
	uv_timer_init(&server->loop, &triggers->timer);
	server->clients.triggered = on_triggered;
}

static void on_closed(uv_handle_t *handle)
{
	free(CONTAINER_OF(handle, struct triggers, timer));
}

void triggers_stop(struct server *server)
{
	struct triggers *triggers = server->triggers;

	if (!triggers)
		return;
	triggers_check(triggers);
	naming_finish(triggers);
	server->clients.triggered = NULL;
	server->triggers = NULL;
	sentry_free(&triggers->sentry);
	dumps_finish(server);
	for (size_t i = 0; i < triggers->entries.len; i++)
		free(triggers->entries.items[i]);
	map_for_each (entry, &triggers->paces)
		free(entry->value);
	map_free(&triggers->paces);
	free(triggers->entries.items);
	free(triggers->rules_path);
	uv_close((uv_handle_t *)&triggers->timer, on_closed);
}
