/* otlp.h - spans as OpenTelemetry's ExportTraceServiceRequest, in protobuf. One thread. */
#pragma once
#include "trace/replay/replay.h"

struct otlp_target {
	/* Takes one whole request. Returns 0, or -errno to stop the replay. */
	int (*deliver)(void *context, struct str request, uint64_t spans);
	void *context;
};

struct sink *otlp_new_sink(struct otlp_target target);

/* Reads an ExportTraceServiceResponse. Returns how many spans the server rejected. */
uint64_t otlp_rejected(struct str response, struct str *message);
/* The message in the google.rpc.Status that comes with a failure; empty if it is not one. */
struct str otlp_failure(struct str response);
