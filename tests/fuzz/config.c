/* Any file is read, or refused with a line that it has and a reason. */
#include <assert.h>

#include "server/config.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct config_error error;
	struct config *config = config_parse((struct str){ (const char *)data, size }, &error);

	assert(config || (error.line && error.line <= size && *error.message));
	config_free(config);
	return 0;
}
