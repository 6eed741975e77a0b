/* quota.h - what each user makes the daemon hold and do, and why a user was turned away.
 * One thread. Whatever holds something for a peer embeds a charge, and releases it when it goes. */
#pragma once
#include <stdbool.h>
#include <sys/types.h>

#include "base/map.h"
#include "base/mem.h"

#define QUOTA_REFUSALS 16

enum quota_kind {
	QUOTA_CONNECTIONS, /* to the events and text sockets */
	QUOTA_REQUESTS,	   /* connections to the control socket */
	QUOTA_SNAPSHOTS,
	QUOTA_MEMORY, /* in bytes; each of the others stands for up to three descriptors */
	QUOTA_KINDS
};

struct refusal {
	int32_t pid;
	char why[172];
};

struct quota_account {
	struct quotas *quotas;
	uid_t uid;
	int64_t held[QUOTA_KINDS];
	unsigned charges, idle_ticks;
	/* Its requests are paid for at this time; see quota_spend(). */
	int64_t paid_ns;
	/* How much more of its pools may be read in the loop's turn of this number. */
	int64_t turn_bytes, sweep_bytes;
	uint64_t turn, sweep;
	uint64_t refused;
	struct refusal refusals[QUOTA_REFUSALS]; /* the latest, at `refused` modulo their number */
};

/* Zeros, then the limits. */
struct quotas {
	int64_t limits[QUOTA_KINDS]; /* for each user */
	int64_t descriptors;	     /* for all together */
	bool serves_one_user;	     /* so none of the limits for each applies */
	int64_t descriptors_held;
	struct map accounts;
};

/* All zeros holds nothing. */
struct charge {
	struct quota_account *account;
	enum quota_kind kind;
	int64_t amount;
};

void quotas_free(struct quotas *quotas);
/* Forgets users who have long held nothing. Call it once a second. */
void quotas_tick(struct quotas *quotas);
bool quotas_have_descriptors(const struct quotas *quotas);

/* It lasts while it has a charge, and at least until the next tick. */
struct quota_account *quota_account(struct quotas *quotas, uid_t uid);

/* Raises `charge` to `amount`. Returns NULL, or why not and what to do, leaving it as it was. */
const char *quota_charge(struct charge *charge, struct quota_account *account, enum quota_kind kind,
			 int64_t amount);
/* The same for what cannot be refused. */
void quota_force(struct charge *charge, struct quota_account *account, enum quota_kind kind,
		 int64_t amount);
void quota_release(struct charge *charge);

/* A user's requests get a tenth of the daemon's time, and may save up a second of it. */
void quota_spend(struct quota_account *account, int64_t spent_ns, int64_t now_ns);
bool quota_has_time(const struct quota_account *account, int64_t now_ns);

/* Records why a process was turned away or held back, for the log and `weft status`. */
void quota_refuse(struct quota_account *account, pid_t pid, const char *why);
