/* Any rules file is refused or read, and a rule that was read can be written and read again. */
#include <assert.h>

#include "server/ledger.h"
#include "trace/trigger/rule.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	cJSON *entries = ledger_parse((struct str){ (const char *)data, size });
	struct buf words = { 0 };
	const cJSON *entry;
	struct rule rule, again;

	cJSON_ArrayForEach (entry, entries) {
		if (rule_from_json(&rule, entry))
			continue;

		cJSON *written = rule_to_json(&rule);
		const char *wrong = rule_from_json(&again, written);
		assert(!wrong && again.condition == rule.condition);
		rule_describe(&rule, &words);
		cJSON_Delete(written);
	}
	buf_free(&words);
	cJSON_Delete(entries);
	return 0;
}
