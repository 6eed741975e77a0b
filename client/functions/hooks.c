/* hooks.c - libweft-functions: a span for each call in code built with -finstrument-functions.
 *
 * longjmp(), and with Clang an exception too, leaves functions without calling their exit hooks.
 * So each thread keeps its calls with their places on the stack, and ends those that it finds to be
 * below the stack's top. */
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <weft_wire.h>

#include "busy.h"
#include "places.h"

#define HOOK __attribute__((visibility("default"), no_instrument_function))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define DEPTH_DEFAULT 200 /* leaves room for the program's own spans */
#define FIRST_CAPACITY 512
#define FRAME_MAX (1U << 20)

struct call {
	void *function, *return_address;
	uintptr_t stack; /* the function's stack pointer */
	uintptr_t slot;	 /* where its return address is */
	struct place *place;
	uint64_t mark; /* its span; or with a least duration, its start. 0 if it is not recorded */
#ifdef __aarch64__
	uintptr_t frame; /* its x29; or 0, once that is found to be no frame pointer */
#endif
};

static __thread __attribute__((tls_model("initial-exec"))) struct {
	struct call *calls;
	uint32_t depth, capacity;
	uintptr_t busy; /* the stack pointer of the function whose hook is running */
} thread;

static uint32_t depth_limit = DEPTH_DEFAULT;
static int64_t least_ns;
static pthread_key_t exit_key; /* plus 1, since 0 is a key */

void __cyg_profile_func_enter(void *function, void *return_address);
void __cyg_profile_func_exit(void *function, void *return_address);

/* Calls in a signal handler that interrupts a hook are left out. */
static inline bool enter(uintptr_t stack)
{
	if (!LIKELY(!thread.busy) && busy_is_interrupted(thread.busy, stack))
		return false;
	busy_set(&thread.busy, stack);
	return true;
}

static __attribute__((noinline)) void report_if_long(const struct call *call)
{
	int64_t took_ns = weft_now() - (int64_t)call->mark;

	if (took_ns >= least_ns)
		weft_site_emit(&call->place->site, (uint64_t)took_ns,
			       (weft_arg[]){ WEFT_AT(call->mark), WEFT_LAST_ });
}

static inline void end_down_to(uint32_t depth)
{
	while (thread.depth > depth) {
		const struct call *call = &thread.calls[--thread.depth];

		if (call->mark && LIKELY(!least_ns))
			weft_site_end(call->mark);
		else if (call->mark)
			report_if_long(call);
	}
}

static __attribute__((cold)) bool grow(void)
{
	int saved_errno = errno;
	uint32_t capacity = thread.capacity ? 2 * thread.capacity : FIRST_CAPACITY;
	size_t size = capacity * sizeof(struct call);
	void *calls = thread.calls ? mremap(thread.calls, size / 2, size, MREMAP_MAYMOVE)
				   : mmap(NULL, size, PROT_READ | PROT_WRITE,
					  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (calls != MAP_FAILED) {
		thread.calls = calls;
		thread.capacity = capacity;
		if (exit_key)
			pthread_setspecific(exit_key - 1, calls);
	}
	errno = saved_errno;
	return calls != MAP_FAILED;
}

static inline bool holds(uintptr_t slot, void *return_address)
{
#ifdef __aarch64__
	/* Pointer authentication keeps a signature in the high bits. */
	return !((*(uintptr_t *)slot ^ (uintptr_t)return_address) << 16);
#else
	return *(void **)slot == return_address;
#endif
}

/* A function's return address is in its own frame, so this stays on the stack. A stale copy lower
 * in the frame only makes fewer calls look abandoned. */
static inline uintptr_t find_slot(struct place *place, uintptr_t stack, void *return_address)
{
	uint32_t offset = __atomic_load_n(&place->slot_offset, __ATOMIC_RELAXED);

	if (LIKELY(holds(stack + offset, return_address)))
		return stack + offset;
	for (offset = 0; !holds(stack + offset, return_address); offset += sizeof(void *))
		if (offset > FRAME_MAX)
			return stack;
	__atomic_store_n(&place->slot_offset, offset, __ATOMIC_RELAXED);
	return stack + offset;
}

#ifdef __aarch64__
/* Here the slot may be anywhere in its frame, so it does not show where the caller's frame ends.
 * The frame pointers do, where the code keeps them. */
static inline uint32_t follow_frame(struct call *call, uint32_t depth)
{
	uintptr_t slot = call->frame + sizeof(void *);
	bool is_on_stack = slot == call->slot ||
			   (depth && slot - call->stack < FRAME_MAX && slot < thread.calls[0].slot);
	uint32_t kept = depth;

	if (!is_on_stack || !holds(slot, call->return_address)) {
		call->frame = 0;
		return depth;
	}

	uintptr_t caller = *(uintptr_t *)call->frame;
	while (kept && thread.calls[kept - 1].frame && thread.calls[kept - 1].frame < caller)
		kept--;
	return kept && caller && thread.calls[kept - 1].frame == caller ? kept : depth;
}
#else
#define follow_frame(call, depth) (depth)
#endif

/* How many of the calls are still under way, now that this one begins. Sets its slot. */
static inline uint32_t count_callers(struct call *call)
{
	uint32_t depth = thread.depth;

	while (depth && thread.calls[depth - 1].slot < call->stack)
		depth--;

	/* An inlined function shares the frame of its host. But none is inlined twice over in one
	 * place, so if that place is in the frame already, that earlier call was abandoned. */
	const struct call *host = depth ? &thread.calls[depth - 1] : NULL;
	if (host && host->return_address == call->return_address && host->stack == call->stack) {
		call->slot = host->slot;
#ifdef __aarch64__
		call->frame = host->frame;
#endif
		for (uint32_t i = depth; i && thread.calls[i - 1].slot == call->slot; i--)
			if (thread.calls[i - 1].place == call->place)
				return i - 1;
		return depth;
	}
	call->slot = find_slot(call->place, call->stack, call->return_address);
	while (depth && thread.calls[depth - 1].slot <= call->slot &&
	       (thread.calls[depth - 1].return_address != call->return_address ||
		thread.calls[depth - 1].stack < call->stack))
		depth--;
	return follow_frame(call, depth);
}

HOOK void __cyg_profile_func_enter(void *function, void *return_address)
{
	struct call call = { function, return_address, (uintptr_t)__builtin_dwarf_cfa() };

	if (!enter(call.stack))
		return;
#ifdef __aarch64__
	call.frame = *(uintptr_t *)__builtin_frame_address(0);
#endif
	call.place = places_get((uintptr_t)__builtin_return_address(0), function);
	if (LIKELY(call.place))
		end_down_to(count_callers(&call));
	if (LIKELY(call.place) && (LIKELY(thread.depth < thread.capacity) || grow())) {
		weft_site *site = &call.place->site;

		if (thread.depth < depth_limit && weft_site_on(site)) {
			if (least_ns)
				site->kind = WEFT_KIND_COMPLETE;
			call.mark = least_ns ? (uint64_t)weft_now() : weft_site_begin(site);
		}
		thread.calls[thread.depth++] = call;
	}
	busy_clear(&thread.busy);
}

HOOK void __cyg_profile_func_exit(void *function, void *return_address)
{
	uintptr_t stack = (uintptr_t)__builtin_dwarf_cfa();
	/* If the function jumped here instead of calling, its frame is gone: it is then the
	 * outermost call below the stack's top, and otherwise the innermost above it. */
	bool jumped = __builtin_return_address(0) == return_address;
	uint32_t found = thread.depth;

	if (!enter(stack))
		return;
	for (uint32_t i = thread.depth; i--;) {
		const struct call *call = &thread.calls[i];
		bool below = call->slot < stack;

		if (jumped && !below)
			break;
		if (call->function == function && call->return_address == return_address &&
		    below == jumped) {
			found = i;
			if (!jumped)
				break;
		}
	}
	end_down_to(found);
	busy_clear(&thread.busy);
}

static void on_thread_exit(void *calls)
{
	thread.busy = UINTPTR_MAX;
	if (least_ns)
		end_down_to(0);
	munmap(calls, thread.capacity * sizeof(struct call));
	thread.calls = NULL;
	thread.depth = thread.capacity = 0;
	busy_clear(&thread.busy);
}

/* The parent's calls are the parent's to report. */
static void in_child(void)
{
	for (uint32_t i = 0; i < thread.depth; i++)
		thread.calls[i].mark = 0;
}

static int64_t number_from(const char *variable, int64_t otherwise)
{
	const char *text = secure_getenv(variable);

	return text && atoll(text) > 0 ? atoll(text) : otherwise;
}

__attribute__((constructor)) static void on_load(void)
{
	int saved_errno = errno;
	int64_t depth = number_from("WEFT_FUNCTIONS_DEPTH", DEPTH_DEFAULT);
	pthread_key_t key;

	depth_limit = depth < WIRE_DEPTH_MAX ? (uint32_t)depth : WIRE_DEPTH_MAX;
	least_ns = number_from("WEFT_FUNCTIONS_MIN_NS", 0);
	if (pthread_key_create(&key, on_thread_exit) == 0)
		exit_key = key + 1;
	pthread_atfork(NULL, NULL, in_child);
	errno = saved_errno;
}

/* With a least duration, the calls that led to exit() have not been written yet. */
__attribute__((destructor)) static void on_unload(void)
{
	if (least_ns)
		end_down_to(0);
}
