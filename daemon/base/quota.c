#include "base/quota.h"

#include <stdio.h>
#include <string.h>
#include <weft_dir.h>

#include "base/log.h"
#include "base/units.h"

#define DESCRIPTORS_EACH 3
#define FORGET_TICKS 3600
#define TIME_SHARE 10
#define SAVINGS_NS (TIME_SHARE * NS_PER_S)

static const char *const over_limit[QUOTA_KINDS] = {
	[QUOTA_CONNECTIONS] = "its user has too many traced processes (raise user-connections)",
	[QUOTA_REQUESTS] =
		"its user has too many control connections (end some, or raise user-requests)",
	[QUOTA_SNAPSHOTS] =
		"its user has too many dumps and captures open (end some, or raise user-snapshots)",
	[QUOTA_MEMORY] = "its user takes too much of the daemon's memory (raise user-memory)",
};

struct quota_account *quota_account(struct quotas *quotas, uid_t uid)
{
	struct quota_account *account = map_get(&quotas->accounts, uid, 0);

	if (!account) {
		map_put(&quotas->accounts, uid, 0, account = MEM_NEW(struct quota_account));
		account->quotas = quotas;
		account->uid = uid;
	}
	account->idle_ticks = 0;
	return account;
}

void quotas_tick(struct quotas *quotas)
{
	ARRAY(uid_t) idle = { 0 };

	map_for_each (entry, &quotas->accounts) {
		struct quota_account *account = entry->value;

		if (!account->charges && ++account->idle_ticks > FORGET_TICKS)
			ARRAY_PUSH(idle, account->uid);
	}
	for (size_t i = 0; i < idle.len; i++)
		free(map_remove(&quotas->accounts, idle.items[i], 0));
	free(idle.items);
}

void quotas_free(struct quotas *quotas)
{
	map_for_each (entry, &quotas->accounts)
		free(entry->value);
	map_free(&quotas->accounts);
}

bool quotas_have_descriptors(const struct quotas *quotas)
{
	return quotas->descriptors_held + DESCRIPTORS_EACH <= quotas->descriptors;
}

/* A user gets half of what the others have left, so there is room for whoever comes next. */
static bool may_have_descriptors(const struct quota_account *account)
{
	const struct quotas *quotas = account->quotas;
	int64_t own = 0;

	for (int kind = 0; kind < QUOTA_MEMORY && !dir_is_ours(account->uid); kind++)
		own += DESCRIPTORS_EACH * account->held[kind];
	return quotas->descriptors_held + own + DESCRIPTORS_EACH <= quotas->descriptors;
}

void quota_force(struct charge *charge, struct quota_account *account, enum quota_kind kind,
		 int64_t amount)
{
	int64_t more = amount - charge->amount;

	account->charges += !charge->account;
	account->held[kind] += more;
	if (kind != QUOTA_MEMORY)
		account->quotas->descriptors_held += DESCRIPTORS_EACH * more;
	*charge = (struct charge){ account, kind, amount };
}

const char *quota_charge(struct charge *charge, struct quota_account *account, enum quota_kind kind,
			 int64_t amount)
{
	const struct quotas *quotas = account->quotas;

	if (amount <= charge->amount)
		return NULL;
	if (!quotas->serves_one_user) {
		if (account->held[kind] + amount - charge->amount > quotas->limits[kind])
			return over_limit[kind];
		if (kind != QUOTA_MEMORY && !may_have_descriptors(account))
			return "the daemon is short of descriptors (raise its limit of open files)";
	}
	quota_force(charge, account, kind, amount);
	return NULL;
}

void quota_release(struct charge *charge)
{
	if (!charge->account)
		return;
	quota_force(charge, charge->account, charge->kind, 0);
	charge->account->charges--;
	*charge = (struct charge){ 0 };
}

void quota_spend(struct quota_account *account, int64_t spent_ns, int64_t now_ns)
{
	account->paid_ns = MAX(account->paid_ns, now_ns) + TIME_SHARE * spent_ns;
}

bool quota_has_time(const struct quota_account *account, int64_t now_ns)
{
	return account->paid_ns - now_ns <= SAVINGS_NS;
}

void quota_refuse(struct quota_account *account, pid_t pid, const char *why)
{
	struct refusal refusal = { pid };

	snprintf(refusal.why, sizeof(refusal.why), "%s", why);
	for (size_t i = 0; i < QUOTA_REFUSALS; i++)
		if (account->refusals[i].pid == pid &&
		    !strcmp(account->refusals[i].why, refusal.why))
			return;
	account->refusals[account->refused++ % QUOTA_REFUSALS] = refusal;
	/* Ever more rarely, so that a peer cannot flood the log. */
	if (account->refused <= QUOTA_REFUSALS || !(account->refused & (account->refused - 1)))
		log_warning("refused process %d of user %u: %s", pid, account->uid, why);
}
