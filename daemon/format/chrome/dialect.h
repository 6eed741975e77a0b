/* dialect.h - the names that the Chrome JSON writer and reader share. docs/chrome-json.md has
 * their meaning. */
#pragma once

/* Keys of the document. */
#define CHROME_EVENTS "traceEvents"
#define CHROME_KERNEL_TEXT "systemTraceEvents"
#define CHROME_BASE "baseTimeNanoseconds"
#define CHROME_ORIGIN "weftOriginNanoseconds"
#define CHROME_SUMMARY "weft"

/* Rows and markers, as Kineto calls them. */
#define CHROME_WINDOW_END "Record Window End"
#define CHROME_STEP_PREFIX "ProfilerStep#"
#define CHROME_OVERHEAD_CATEGORY "weft.overhead"

/* Marks an event that only repeats what others say, so that reading leaves it out. */
#define CHROME_DERIVED ",\"weft\":{\"derived\":true}"

/* One letter for each argument says what a quoted value was before it had to be quoted. */
enum chrome_quoted {
	CHROME_AS_WRITTEN = '-',
	CHROME_QUOTED_UINT = 'u',
	CHROME_QUOTED_POINTER = 'p',
	CHROME_QUOTED_REAL = 'r',
};
