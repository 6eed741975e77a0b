/* exits.cc - emits before main() and at every stage of exit(), while four threads go on. */
#include <cstdlib>
#include <pthread.h>
#include <thread>
#include <weft.h>

namespace
{
struct Witness {
	const char *name;
	~Witness()
	{
		WEFT_INSTANT("exit", "", WEFT_NAME(name));
	}
};

Witness last_static{ "static destructor" };
thread_local Witness last_local{ "thread-local destructor" };

__attribute__((constructor(101))) void first()
{
	WEFT_INSTANT("exit", "constructor");
}

__attribute__((destructor(101))) void last()
{
	WEFT_INSTANT("exit", "destructor");
}

void leave_a_key()
{
	pthread_key_t key;

	weft_thread_name("chosen");
	WEFT_INSTANT("exit", "thread");
	pthread_key_create(&key, [](void *) { WEFT_INSTANT("exit", "key destructor"); });
	pthread_setspecific(key, &last_static);
}

void flood()
{
	for (;; std::this_thread::yield()) {
		WEFT_SCOPE("flood", "work");
	}
}
} // namespace

int main()
{
	std::atexit([] { WEFT_INSTANT("exit", "atexit"); });
	std::thread(leave_a_key).join();
	for (int i = 0; i < 4; i++)
		std::thread(flood).detach();
	return last_local.name ? 42 : 0;
}
