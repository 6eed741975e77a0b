/* chrome.c - Chrome's Trace Event format, with the rows and keys of Kineto's dialect. */
#include "format/chrome/document.h"
#include "format/chrome/sink.h"
#include "format/format.h"

const struct format format_json = {
	.name = "json",
	.extensions = "json",
	.viewer = "open it at https://ui.perfetto.dev",
	.new_sink = chrome_new_sink,
	.recognises = chrome_recognises,
	.read = chrome_read,
};
