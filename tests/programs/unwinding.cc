// unwinding.cc - leaves functions by exception and by longjmp(), and loads plug-ins. Tests compile
// it with -finstrument-functions; as a plug-in, PLUGIN is the name of the function that it runs.
#include <csetjmp>
#include <cstring>
#include <dlfcn.h>
#include <unistd.h>

#define KEPT __attribute__((noinline))

#ifdef PLUGIN

static KEPT void PLUGIN()
{
	__asm__ volatile("" : : "r"(__func__)); // so that the files' build ids differ
}

extern "C" void run_plugin()
{
	PLUGIN();
}

#else

static std::jmp_buf back;

namespace deep
{
KEPT void fall(int levels, bool throws)
{
	if (levels)
		fall(levels - 1, throws);
	else if (throws)
		throw levels;
	else
		std::longjmp(back, 1); // NOLINT(cert-err52-cpp): it is what is tested
	__asm__ volatile("");
}
} // namespace deep

// Its frame is larger than those that were abandoned before it.
KEPT static void after()
{
	char large[4096];

	__asm__ volatile("" : : "r"(large) : "memory");
}

KEPT static void catcher()
{
	for (int i = 0; i < 3; i++) {
		try {
			deep::fall(2, true);
		} catch (int) {
			after();
		}
	}
}

KEPT static void jumper()
{
	for (volatile int i = 0; i < 3; i = i + 1) {
		if (setjmp(back)) // NOLINT(cert-err52-cpp)
			after();
		else
			deep::fall(2, false);
	}
}

static inline void inlined()
{
	after();
}

KEPT static void slow()
{
	usleep(300000);
}

KEPT static void recurse(int levels)
{
	if (levels)
		recurse(levels - 1);
	__asm__ volatile("");
}

int main(int argc, char **argv) // NOLINT(bugprone-exception-escape): catcher() catches it
{
	catcher();
	jumper();
	inlined();
	for (int i = 1; i < argc; i++) {
		if (!std::strcmp(argv[i], "slow")) {
			slow();
		} else if (!std::strcmp(argv[i], "recurse")) {
			recurse(5000);
		} else {
			void *plugin = dlopen(argv[i], RTLD_NOW);

			reinterpret_cast<void (*)()>(dlsym(plugin, "run_plugin"))();
			dlclose(plugin);
		}
	}
	after();
	return 0;
}

#endif
