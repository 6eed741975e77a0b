/* frame.h - all that the module knows of the interpreter's private frames and bytecode.
 * The public way to a frame makes an object for it, which costs more than a span. */
#pragma once
#include "module.h"

#include <opcode.h>

#if PY_VERSION_HEX < 0x030f0000
#define Py_BUILD_CORE
#if PY_VERSION_HEX < 0x030e0000
#include <internal/pycore_frame.h>
#else
#include <internal/pycore_interpframe_structs.h>
#endif
#undef Py_BUILD_CORE
#endif

static inline struct _PyInterpreterFrame *frame_running(const PyThreadState *thread)
{
#if PY_VERSION_HEX < 0x030d0000
	return thread->cframe->current_frame;
#else
	return thread->current_frame;
#endif
}

#define FRAME_OPCODE(at, n) (((const uint8_t *)(at))[2 * (size_t)(n)])

/* Is the running C function called straight from `with function(...):`, with no `as`? Nothing but
 * that statement then sees its result. It says no until the interpreter has specialised the call,
 * and for versions of Python that it does not know. The offsets step over inline caches. */
static inline bool frame_feeds_bare_with(void)
{
#if PY_VERSION_HEX < 0x030f0000
	const struct _PyInterpreterFrame *frame = frame_running(PyThreadState_GetUnchecked());

	if (UNLIKELY(!frame))
		return false;
#if PY_VERSION_HEX < 0x030d0000
	const void *at = frame->prev_instr;
#else
	const void *at = frame->instr_ptr;
#endif
	uint8_t call = FRAME_OPCODE(at, 0);

#if PY_VERSION_HEX < 0x030c0000
	return (call == PRECALL_BUILTIN_FAST_WITH_KEYWORDS ||
		call == PRECALL_METHOD_DESCRIPTOR_FAST_WITH_KEYWORDS) &&
	       FRAME_OPCODE(at, 7) == BEFORE_WITH && FRAME_OPCODE(at, 8) == POP_TOP;
#else
	if (call != CALL_BUILTIN_FAST_WITH_KEYWORDS &&
	    call != CALL_METHOD_DESCRIPTOR_FAST_WITH_KEYWORDS)
		return false;
#if PY_VERSION_HEX < 0x030e0000
	return FRAME_OPCODE(at, 4) == BEFORE_WITH && FRAME_OPCODE(at, 5) == POP_TOP;
#else
	return FRAME_OPCODE(at, 4) == COPY && FRAME_OPCODE(at, 5) == LOAD_SPECIAL &&
	       FRAME_OPCODE(at, 13) == POP_TOP;
#endif
#endif
#else
	return false;
#endif
}
