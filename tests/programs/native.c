/* native.c - a traced library for a Python program to load. */
#include <weft.h>

void call_in_span(void (*callback)(void));

void call_in_span(void (*callback)(void))
{
	WEFT_SCOPE("c", "native");
	callback();
}
