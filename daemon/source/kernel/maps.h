/* maps.h - which file lies at an address of a process. Loop thread only. It opens no such file. */
#pragma once
#include "source/kernel/lane.h"

struct module {
	struct map *registry;
	uint64_t key[2];
	unsigned references;
	uint64_t inode; /* 0 if there is a build id */
	struct str path, build_id;
	struct lane_name name;
};

struct mapping {
	uint64_t start, end, offset;
	struct module *module;
};

/* All zeros is unknown. */
struct maps {
	ARRAY(struct mapping) list; /* a later one hides those before it */
	bool is_known;
};

/* `registry` lets processes share modules, and is empty again once their maps are cleared. */
void maps_add(struct maps *maps, struct map *registry, struct mapping mapping,
	      const struct module *like);
/* Adds the executable mappings in the text of /proc/PID/maps, which it changes. */
void maps_parse(struct maps *maps, struct map *registry, char *text);
void maps_copy(struct maps *maps, const struct maps *from);
void maps_clear(struct maps *maps);
const struct mapping *maps_find(const struct maps *maps, uint64_t address); /* or NULL */
