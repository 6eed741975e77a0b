/* reload.h - puts a changed config file into effect. Loop thread only. */
#pragma once
#include "server/server.h"

/* After a mistake, which it logs, the old settings stay. */
void reload_settings(struct server *server);
