/* document.h - reads a Chrome JSON file: an object, a bare array, or one event after another. */
#pragma once
#include "format/reader.h"
#include "trace/trace.h"

bool chrome_recognises(struct str head);
int chrome_read(struct reader *reader, struct input *input);
