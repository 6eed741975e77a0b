#include "source/kernel/maps.h"

#include <inttypes.h>
#include <stdio.h>

#define MAPPINGS_MAX 4096

static struct module *hold(struct map *registry, const struct module *like)
{
	uint64_t a = str_hash(like->path, 0), b = str_hash(like->build_id, like->inode);
	struct module *module = map_get(registry, a, b);

	if (!module) {
		module = MEM_NEW(struct module);
		*module = (struct module){ .registry = registry,
					   .key = { a, b },
					   .inode = like->inode,
					   .path = str_copy(like->path),
					   .build_id = str_copy(like->build_id) };
		map_put(registry, a, b, module);
	}
	module->references++;
	return module;
}

static void release(struct module *module)
{
	if (--module->references)
		return;
	map_remove(module->registry, module->key[0], module->key[1]);
	free((char *)module->path.text);
	free((char *)module->build_id.text);
	free(module);
}

/* The kernel does not tell of munmap, so a mapping goes when another covers it. */
void maps_add(struct maps *maps, struct map *registry, struct mapping mapping,
	      const struct module *like)
{
	size_t kept = 0;

	mapping.module = hold(registry, like);
	for (size_t i = 0; i < maps->list.len; i++) {
		struct mapping old = maps->list.items[i];

		if ((old.start >= mapping.start && old.end <= mapping.end) || i == MAPPINGS_MAX)
			release(old.module);
		else
			maps->list.items[kept++] = old;
	}
	maps->list.len = kept;
	ARRAY_PUSH(maps->list, mapping);
}

void maps_parse(struct maps *maps, struct map *registry, char *text)
{
	for (char *line; (line = strsep(&text, "\n"));) {
		struct mapping mapping;
		struct module like = { 0 };
		int path_at = 0;

		sscanf(line, "%" SCNx64 "-%" SCNx64 " %*c%*cx%*c %" SCNx64 " %*s %" SCNu64 " %n",
		       &mapping.start, &mapping.end, &mapping.offset, &like.inode, &path_at);
		like.path = str_from(line + path_at);
		if (path_at && like.path.len)
			maps_add(maps, registry, mapping, &like);
	}
	maps->is_known = true;
}

void maps_copy(struct maps *maps, const struct maps *from)
{
	for (size_t i = 0; i < from->list.len; i++)
		ARRAY_PUSH(maps->list, from->list.items[i]).module->references++;
	maps->is_known = from->is_known;
}

void maps_clear(struct maps *maps)
{
	for (size_t i = 0; i < maps->list.len; i++)
		release(maps->list.items[i].module);
	free(maps->list.items);
	*maps = (struct maps){ 0 };
}

const struct mapping *maps_find(const struct maps *maps, uint64_t address)
{
	for (size_t i = maps->list.len; i--;)
		if (address >= maps->list.items[i].start && address < maps->list.items[i].end)
			return &maps->list.items[i];
	return NULL;
}
