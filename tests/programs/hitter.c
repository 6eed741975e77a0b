/* hitter.c - `hitter THREADS HITS`: the threads count at once. Then it keeps a feature, prints "ok"
 * and waits for its input to end. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <weft.h>

#define THREADS_MAX 64

static void *count(void *hits)
{
	for (long i = 0; i < *(long *)hits; i++)
		WEFT_HIT("loop");
	WEFT_HIT_DYNAMIC("named", 2);
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t threads[THREADS_MAX];

	if (argc != 3)
		return 2;

	long len = strtol(argv[1], NULL, 10), hits = strtol(argv[2], NULL, 10);
	for (long i = 0; i < len; i++)
		if (i == THREADS_MAX || pthread_create(&threads[i], NULL, count, &hits))
			return 1;
	for (long i = 0; i < len; i++)
		pthread_join(threads[i], NULL);
	weft_feature("layout", "a\0b", 3);
	puts("ok");
	fflush(stdout);
	return getchar() == EOF ? 0 : 1;
}
