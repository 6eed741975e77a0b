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

#if PY_VERSION_HEX < 0x030f0000

/* Is the frame in a call of a C function, whose result goes to a `with` that has no `as`? It says
 * no until the interpreter has specialised the call. The offsets step over inline caches. */
static inline bool frame_is_at_bare_with(const struct _PyInterpreterFrame *frame)
{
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
}

/* Is that function the running one, and not compiled code that has called it in turn? */
static inline bool frame_is_caller(const struct _PyInterpreterFrame *frame, const void *self,
				   PyObject *const *args)
{
#if PY_VERSION_HEX < 0x030e0000
#if PY_VERSION_HEX < 0x030d0000
	const PyCodeObject *code = frame->f_code;
#else
	const PyCodeObject *code = (const PyCodeObject *)frame->f_executable;
#endif
	(void)self;
	return (uintptr_t)args - (uintptr_t)frame->localsplus <
	       sizeof(PyObject *) * (size_t)(code->co_nlocalsplus + code->co_stacksize);
#else
	/* `args` is a copy. The frame's stack ends in the callable, its self or NULL, and ours. */
#define FROM_TOP(n) ((PyObject *)(frame->stackpointer[-(n)].bits & ~(uintptr_t)3))
	const uint8_t *call = (const uint8_t *)frame->instr_ptr;

	if (call[1] != 1 || FROM_TOP(1) != args[0])
		return false;
	return self == (call[0] == CALL_BUILTIN_FAST_WITH_KEYWORDS
				? PyCFunction_GET_SELF(FROM_TOP(3))
				: FROM_TOP(2));
#endif
}

#endif

/* Is this method called straight from `with self.method(args):`? Nothing but that statement then
 * sees its result. It says no for versions of Python that it does not know. */
static inline bool frame_feeds_bare_with(const void *self, PyObject *const *args)
{
#if PY_VERSION_HEX < 0x030f0000
	const struct _PyInterpreterFrame *frame = frame_running(PyThreadState_GetUnchecked());

	return LIKELY(frame) && frame_is_at_bare_with(frame) && frame_is_caller(frame, self, args);
#else
	(void)self, (void)args;
	return false;
#endif
}
