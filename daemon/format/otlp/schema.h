/* schema.h - the fields of opentelemetry.proto that weft uses. */
#pragma once
#include "format/protobuf.h"

enum otlp_tag {
	/* ExportTraceServiceRequest, which TracesData equals */
	REQUEST_RESOURCE_SPANS = PB_TAG(1, BYTES),
	/* ResourceSpans */
	GROUP_RESOURCE = PB_TAG(1, BYTES),
	GROUP_SCOPE_SPANS = PB_TAG(2, BYTES),
	/* Resource */
	RESOURCE_ATTRIBUTE = PB_TAG(1, BYTES),
	/* ScopeSpans */
	SCOPED_SCOPE = PB_TAG(1, BYTES),
	SCOPED_SPAN = PB_TAG(2, BYTES),
	/* InstrumentationScope */
	SCOPE_NAME = PB_TAG(1, BYTES),
	SCOPE_VERSION = PB_TAG(2, BYTES),
	/* Span */
	SPAN_TRACE_ID = PB_TAG(1, BYTES),
	SPAN_ID = PB_TAG(2, BYTES),
	SPAN_PARENT_ID = PB_TAG(4, BYTES),
	SPAN_NAME = PB_TAG(5, BYTES),
	SPAN_KIND = PB_TAG(6, VARINT),
	SPAN_START = PB_TAG(7, FIXED64),
	SPAN_END = PB_TAG(8, FIXED64),
	SPAN_ATTRIBUTE = PB_TAG(9, BYTES),
	SPAN_EVENT = PB_TAG(11, BYTES),
	/* Span.Event */
	MOMENT_TIME = PB_TAG(1, FIXED64),
	MOMENT_NAME = PB_TAG(2, BYTES),
	MOMENT_ATTRIBUTE = PB_TAG(3, BYTES),
	/* KeyValue */
	PAIR_KEY = PB_TAG(1, BYTES),
	PAIR_VALUE = PB_TAG(2, BYTES),
	/* AnyValue */
	VALUE_TEXT = PB_TAG(1, BYTES),
	VALUE_BOOL = PB_TAG(2, VARINT),
	VALUE_INT = PB_TAG(3, VARINT),
	VALUE_REAL = PB_TAG(4, FIXED64),
	/* ExportTraceServiceResponse */
	RESPONSE_PARTIAL = PB_TAG(1, BYTES),
	/* ExportTracePartialSuccess */
	PARTIAL_REJECTED = PB_TAG(1, VARINT),
	PARTIAL_MESSAGE = PB_TAG(2, BYTES),
	/* google.rpc.Status */
	STATUS_MESSAGE = PB_TAG(2, BYTES),
};

#define SPAN_KIND_INTERNAL 1
