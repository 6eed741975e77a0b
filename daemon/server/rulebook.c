/* rulebook.c - the trigger rules: those of the config file, those that were added and are kept in
 * the rules file, and the requests that change them. The admins share one set of names, and each
 * other user has their own. */
#include "base/log.h"
#include "server/dump_dir.h"
#include "server/ledger.h"
#include "server/request.h"
#include "server/triggers.h"

#define RULES_FILE "/triggers.json"
#define USER_RULES 16
#define ADMIN_RULES (SENTRY_RULES_MAX - USER_RULES)
#define ALL_USERS_RULES 1024

static struct entry *find(const struct triggers *triggers, int64_t sees, const char *name,
			  bool is_configured)
{
	for (size_t i = 0; i < triggers->entries.len; i++) {
		struct entry *entry = triggers->entries.items[i];

		if (entry->armed.sees == sees && entry->is_configured == is_configured &&
		    !entry->is_removed && !strcmp(entry->armed.rule.name, name))
			return entry;
	}
	return NULL;
}

static struct entry *append(struct triggers *triggers, const struct rule *rule, int64_t sees)
{
	struct entry *entry = MEM_NEW(struct entry);

	memcpy(&entry->armed.rule, rule, sizeof(*rule));
	entry->armed.sees = sees;
	return ARRAY_PUSH(triggers->entries, entry);
}

/* Arms what may be armed, and frees what has been removed. The config file's rule wins a name. */
static void settle(struct triggers *triggers)
{
	size_t admins = 0, len = 0;

	for (size_t i = 0; i < triggers->entries.len; i++) {
		struct entry *entry = triggers->entries.items[i];
		const struct armed *armed = &entry->armed;
		bool is_hidden = !entry->is_configured &&
				 find(triggers, armed->sees, armed->rule.name, true);

		entry->is_armed = !entry->is_removed && !is_hidden;
		if (entry->is_armed && armed->sees == SNAPSHOT_EVERYONE && ++admins > ADMIN_RULES) {
			log_error("trigger %s is not armed: admins may have %d rules (remove some)",
				  armed->rule.name, ADMIN_RULES);
			entry->is_armed = false;
		}
	}
	triggers_rearm(triggers);
	for (size_t i = 0; i < triggers->entries.len; i++) {
		if (triggers->entries.items[i]->is_removed)
			free(triggers->entries.items[i]);
		else
			triggers->entries.items[len++] = triggers->entries.items[i];
	}
	triggers->entries.len = len;
}

/* The rules file. */

static cJSON *entry_to_json(const struct entry *entry)
{
	cJSON *object = rule_to_json(&entry->armed.rule);

	if (entry->armed.sees != SNAPSHOT_EVERYONE)
		json_add_int(object, "uid", entry->armed.sees);
	return object;
}

static int save(const struct triggers *triggers)
{
	const struct server *server = triggers->server;
	char *dir = settings_state_dir(server->runtime.dir);
	cJSON *rows = cJSON_CreateArray();
	int r = settings_make_dir(server->settings, dir);

	for (size_t i = 0; i < triggers->entries.len; i++)
		if (!triggers->entries.items[i]->is_configured &&
		    !triggers->entries.items[i]->is_removed)
			cJSON_AddItemToArray(rows, entry_to_json(triggers->entries.items[i]));
	if (r == 0)
		r = ledger_save(triggers->rules_path, rows);
	cJSON_Delete(rows);
	free(dir);
	return r;
}

static void load(struct triggers *triggers)
{
	char *dir = settings_state_dir(triggers->server->runtime.dir);
	const cJSON *row;
	struct rule rule;

	triggers->rules_path = mem_printf("%s" RULES_FILE, dir);

	cJSON *rows = ledger_load(triggers->rules_path);
	cJSON_ArrayForEach (row, rows) {
		int64_t sees =
			json_get(row, "uid") ? json_get_int(row, "uid", -2) : SNAPSHOT_EVERYONE;
		const char *wrong = rule_from_json(&rule, row);

		if (!wrong && json_get(row, "uid") && (sees < 0 || sees > UINT32_MAX))
			wrong = "a rule's uid is impossible";
		if (wrong)
			ledger_set_aside(triggers->rules_path, wrong);
		else if (!find(triggers, sees, rule.name, false))
			append(triggers, &rule, sees);
	}
	cJSON_Delete(rows);
	free(dir);
}

/* So that cooldowns go on, and a hang which an earlier daemon dumped is not dumped again. */
static void recall_dumps(struct triggers *triggers)
{
	int64_t now_ns = units_now_ns(CLOCK_BOOTTIME), now_unix_ns = units_now_ns(CLOCK_REALTIME);
	cJSON *records = dump_dir_list(triggers->server);
	const cJSON *record;

	cJSON_ArrayForEach (record, records) {
		int64_t sees = json_get_int(record, "uid", SNAPSHOT_EVERYONE);
		int64_t time_ns = json_get_int(record, "time_ns", 0);
		const char *name = json_get_text(record, "rule", "");
		struct entry *entry = find(triggers, sees, name, true);

		entry = entry ? entry : find(triggers, sees, name, false);
		if (entry && time_ns > entry->fired_unix_ns && time_ns <= now_unix_ns) {
			entry->fired_unix_ns = time_ns;
			entry->armed.settled_ns = now_ns - (now_unix_ns - time_ns);
			if (entry->armed.rule.cooldown_ns)
				entry->armed.quiet_until_ns =
					entry->armed.settled_ns + entry->armed.rule.cooldown_ns;
		}
	}
	cJSON_Delete(records);
}

/* The config file. */

static bool is_same(const struct rule *a, const struct rule *b)
{
	cJSON *left = rule_to_json(a), *right = rule_to_json(b);
	bool same = cJSON_Compare(left, right, true);

	cJSON_Delete(left);
	cJSON_Delete(right);
	return same;
}

/* A rule that has not changed keeps its cooldown and its counts. */
static void adopt(struct triggers *triggers, const struct config *config)
{
	size_t old_len = triggers->entries.len;

	for (size_t i = 0; i < old_len; i++)
		triggers->entries.items[i]->is_removed = triggers->entries.items[i]->is_configured;
	for (size_t i = 0; i < config->sections.len; i++) {
		const struct config_section *section = &config->sections.items[i];
		size_t j = 0;

		if (section->kind != &config_trigger)
			continue;
		while (j < old_len &&
		       !(triggers->entries.items[j]->is_configured &&
			 is_same(&triggers->entries.items[j]->armed.rule, section->values)))
			j++;
		if (j < old_len)
			triggers->entries.items[j]->is_removed = false;
		else
			append(triggers, section->values, SNAPSHOT_EVERYONE)->is_configured = true;
	}
}

/* The daemon of `weft record` keeps every event anyway. */
static void apply_config(struct server *server, const struct config *config)
{
	bool is_first = !server->triggers;

	if (server->settings->is_private)
		return;
	if (is_first) {
		triggers_start(server);
		load(server->triggers);
	}
	adopt(server->triggers, config);
	if (is_first)
		recall_dumps(server->triggers);
	settle(server->triggers);
	dump_dir_prune(server);
}

static const char *check_section(void *values, const char *name)
{
	return rule_complete(values, name);
}

const struct config_kind config_trigger = {
	.word = "trigger",
	.is_named = true,
	.options = rule_options,
	.draft = &rule_draft,
	.defaults = &rule_defaults,
	.size = sizeof(struct rule),
	.check = check_section,
	.apply = apply_config,
};

/* Requests. */

static struct triggers *triggers_of(struct connection *connection)
{
	if (!connection->server->triggers)
		connection_fail(connection, "the daemon of 'weft record' has no triggers (it keeps "
					    "every event; start another with 'weft start')");
	return connection->server->triggers;
}

static bool has_room(const struct triggers *triggers, int64_t sees)
{
	size_t own = 0, users = 0;

	for (size_t i = 0; i < triggers->entries.len; i++) {
		own += triggers->entries.items[i]->armed.sees == sees;
		users += triggers->entries.items[i]->armed.sees != SNAPSHOT_EVERYONE;
	}
	return sees == SNAPSHOT_EVERYONE ? own < ADMIN_RULES
					 : own < USER_RULES && users < ALL_USERS_RULES;
}

/* Puts `rule`, if there is one, in place of `old`, if there is one: in the file too, or nowhere. */
static void change(struct connection *connection, struct entry *old, const struct rule *rule)
{
	struct triggers *triggers = connection->server->triggers;

	/* What has happened so far is judged by the rules so far. */
	server_catch_up(connection->server, POOL_EVERYTHING);

	struct entry *added = rule ? append(triggers, rule, connection_sees(connection)) : NULL;
	if (old)
		old->is_removed = true;

	int r = save(triggers);
	if (r < 0 && old)
		old->is_removed = false;
	if (r < 0 && added)
		added->is_removed = true;
	settle(triggers);
	if (r < 0) {
		connection_fail(connection, "the daemon cannot write %s: %s (nothing has changed)",
				triggers->rules_path, strerror(-r));
		return;
	}

	cJSON *reply = cJSON_CreateObject();
	cJSON_AddBoolToObject(reply, "replaced", old && rule);
	connection_reply(connection, reply, -1);
}

static void refuse_configured(struct connection *connection, const char *name)
{
	connection_fail(connection,
			"trigger %s is in the config file (change it there, and reload the daemon)",
			name);
}

void request_trigger_add(struct connection *connection, const cJSON *request)
{
	struct triggers *triggers = triggers_of(connection);
	int64_t sees = connection_sees(connection);
	struct rule rule;

	if (!triggers)
		return;

	const char *wrong = rule_from_json(&rule, json_get(request, "rule"));
	struct entry *old = find(triggers, sees, rule.name, false);
	if (wrong)
		connection_fail(connection, "%s", wrong);
	else if (find(triggers, sees, rule.name, true))
		refuse_configured(connection, rule.name);
	else if (!old && !has_room(triggers, sees))
		connection_fail(connection,
				"there is no room for another rule: admins may have %d, any other "
				"user %d (remove one, or cover several names with a '*')",
				ADMIN_RULES, USER_RULES);
	else
		change(connection, old, &rule);
}

void request_trigger_remove(struct connection *connection, const cJSON *request)
{
	struct triggers *triggers = triggers_of(connection);
	const char *name = json_get_text(request, "name", "");
	int64_t sees = json_get_int(request, "uid", connection_sees(connection));

	if (!triggers)
		return;

	struct entry *old = find(triggers, sees, name, false);
	if (!connection->is_admin && sees != connection->peer.uid)
		connection_fail(connection, "only admins may remove another user's rule");
	else if (old)
		change(connection, old, NULL);
	else if (find(triggers, sees, name, true))
		refuse_configured(connection, name);
	else
		connection_fail(connection, "there is no trigger '%.64s' (see 'weft trigger list')",
				name);
}

static cJSON *describe(const struct entry *entry)
{
	const struct armed *armed = &entry->armed;
	cJSON *row = entry_to_json(entry);
	struct buf words = { 0 };

	rule_describe(&armed->rule, &words);
	cJSON_AddStringToObject(row, "condition", rule_condition_name(armed->rule.condition));
	json_add_str(row, "description", buf_str(&words));
	cJSON_AddBoolToObject(row, "configured", entry->is_configured);
	cJSON_AddBoolToObject(row, "armed", entry->is_armed);
	json_add_int(row, "fired", (int64_t)armed->fired);
	json_add_int(row, "suppressed", (int64_t)armed->suppressed);
	if (entry->fired_unix_ns)
		json_add_wide(row, "last_fired_ns", entry->fired_unix_ns);
	buf_free(&words);
	return row;
}

void request_trigger_list(struct connection *connection, const cJSON *request UNUSED)
{
	struct triggers *triggers = triggers_of(connection);

	if (!triggers)
		return;
	triggers_check(triggers);

	cJSON *reply = cJSON_CreateObject(), *rows = cJSON_AddArrayToObject(reply, "triggers");
	for (size_t i = 0; i < triggers->entries.len; i++)
		if (connection->is_admin ||
		    triggers->entries.items[i]->armed.sees == connection->peer.uid)
			cJSON_AddItemToArray(rows, describe(triggers->entries.items[i]));
	json_add_int(reply, "missed",
		     (int64_t)sentry_missed(&triggers->sentry, connection_sees(connection)));
	connection_reply(connection, reply, -1);
}
