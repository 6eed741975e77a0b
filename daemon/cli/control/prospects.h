/* prospects.h - whether a trigger rule can fire, as things stand. */
#pragma once
#include "trace/trigger/rule.h"

/* Asks the daemon, and warns of each reason why it cannot. */
void prospects_check(const struct rule *rule);
