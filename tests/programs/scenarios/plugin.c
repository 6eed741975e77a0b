/* plugin.c - built twice under two names of one length, so that each loads where the other was. */
#include <weft.h>

#ifndef NAME
#define NAME "A"
#endif

void plugin_emit(void);

void plugin_emit(void)
{
	WEFT_SCOPE("plugin", NAME);
}
