/* read.c - splits a Perfetto file into packets, and hands each to the code for its kind. */
#include "base/units.h"
#include "format/metadata.h"
#include "format/perfetto/blocks.h"
#include "format/perfetto/decoder.h"

#define PACKET_MAX (256 * MIB) /* Perfetto's own limit */
#define PACKETS_TO_RECOGNISE 3

/* The fields of a packet that must be applied in a fixed order, whatever theirs is in the file. */
struct parts {
	uint64_t sequence_id, clock_id, time;
	bool cleared;
	struct str defaults, interned;
	struct pb_field content;
};

static size_t read_run(struct decoder *decoder, struct str bytes, bool nested);

static void read_compressed(struct decoder *decoder, struct str bytes)
{
	struct buf *block = &decoder->block;
	bool whole = perfetto_unpack_block(block, bytes);

	if (read_run(decoder, buf_str(block), true) < block->len || !whole)
		decoder_malformed(decoder);
}

/* The contents of the field that starts `bytes`, as far as they go, if it has this tag. */
static struct str first_field(struct str bytes, uint32_t tag)
{
	struct pb pb = pb_over(bytes);
	uint64_t found, size;

	if (!pb_varint(&pb, &found) || found != tag || !pb_varint(&pb, &size))
		return (struct str){ 0 };
	return (struct str){ (const char *)pb.at, MIN(size, (size_t)(pb.end - pb.at)) };
}

/* A file that ends inside a compressed block still holds the first packets of that block. */
static int read_cut_block(struct decoder *decoder, struct str packet)
{
	perfetto_unpack_block(&decoder->block,
			      first_field(first_field(packet, TRACE_PACKET), PACKET_COMPRESSED));
	read_run(decoder, buf_str(&decoder->block), true);
	return decoder->error;
}

static void read_content(struct decoder *decoder, struct packet *packet,
			 const struct pb_field *content, bool nested)
{
	struct str bytes = pb_str(content);

	switch (content->tag) {
	case PACKET_TRACK:
		return decoder_describe(decoder, packet, bytes);
	case PACKET_OLD_PROCESS:
		return decoder_old_process(decoder, bytes);
	case PACKET_OLD_THREAD:
		return decoder_old_thread(decoder, packet->sequence, bytes);
	case PACKET_PROCESS_TREE:
		return decoder_process_tree(decoder, bytes);
	case PACKET_FTRACE:
		return decoder_ftrace(decoder, bytes);
	case PACKET_SAMPLE:
		return decoder_sample(decoder, packet, bytes);
	case PACKET_CHROME_EVENTS:
		return decoder_metadata(decoder, packet, bytes);
	case PACKET_COMPRESSED:
		return nested ? decoder_malformed(decoder) : read_compressed(decoder, bytes);
	case PACKET_ZSTD:
		decoder->skipped[SKIPPED_ZSTD]++;
		break;
	case PACKET_CLOCK_SNAPSHOT:
	case PACKET_SYNC_MARKER:
	case PACKET_SYSTEM_INFO:
		break;
	default:
		decoder->skipped[SKIPPED_PACKET]++;
	}
}

static void read_flow(struct decoder *decoder, struct packet *packet)
{
	struct str flow = { 0 };
	uint64_t delay_ns = 0;

	pb_for_each (field, packet->extra) {
		if (field.tag == EXTRA_FLOW)
			flow = pb_str(&field);
		else if (field.tag == EXTRA_DELAY_NS)
			delay_ns = field.value;
	}
	if (flow.len && decoder_time(decoder, packet, 0, 0)) {
		packet->ts_ns = (int64_t)(packet->ts_ns + delay_ns);
		packet->has_time = true;
		decoder_track_event(decoder, packet, flow);
	}
}

static inline bool split_packet(struct str bytes, struct packet *packet, struct parts *parts)
{
	struct pb pb = pb_over(bytes);

	for (struct pb_field field; pb_next(&pb, &field);) {
		if (field.tag == PACKET_TIMESTAMP) {
			parts->time = field.value;
			packet->has_time = true;
		} else if (field.tag == PACKET_SEQUENCE) {
			parts->sequence_id = field.value;
		} else if (field.tag == PACKET_TRACK_EVENT) {
			parts->content = field;
		} else if (field.tag == PACKET_CLOCK) {
			parts->clock_id = field.value;
		} else if (field.tag == PACKET_FLAGS || field.tag == PACKET_STATE_CLEARED) {
			parts->cleared |= field.value & FLAG_STATE_CLEARED;
		} else if (field.tag == PACKET_DEFAULTS) {
			parts->defaults = pb_str(&field);
		} else if (field.tag == PACKET_INTERNED) {
			parts->interned = pb_str(&field);
		} else if (field.tag == PACKET_EXTRA) {
			packet->extra = pb_str(&field);
		} else if ((field.tag & 7) == PB_BYTES &&
			   parts->content.tag != PACKET_TRACK_EVENT) {
			parts->content = field;
		}
	}
	return !pb.broken;
}

static void check_signature(struct decoder *decoder, struct packet *packet,
			    const struct parts *parts)
{
	if (parts->content.tag == PACKET_SYSTEM_INFO && pb_find(packet->extra, EXTRA_HEADER).tag) {
		decoder->part++;
		decoder->counted_nodes.len = 0;
		decoder->ours = true;
		decoder->whole = false;
	}
	if (!decoder->ours)
		packet->extra = (struct str){ 0 };
}

static inline void read_packet(struct decoder *decoder, struct str bytes, bool nested)
{
	struct packet packet = { 0 };
	struct parts parts = { 0 };

	if (!split_packet(bytes, &packet, &parts))
		return decoder_malformed(decoder);
	packet.sequence =
		parts.sequence_id < DIRECT_SEQUENCES ? decoder->direct[parts.sequence_id] : NULL;
	if (!packet.sequence)
		packet.sequence = decoder_sequence(decoder, parts.sequence_id);
	if (packet.extra.len)
		check_signature(decoder, &packet, &parts);
	if (parts.cleared)
		decoder_clear(decoder, packet.sequence);
	if (parts.defaults.text)
		decoder_defaults(decoder, packet.sequence, parts.defaults);
	if (parts.interned.len)
		decoder_intern(&packet, parts.interned);
	if (parts.content.tag == PACKET_CLOCK_SNAPSHOT)
		decoder_snapshot(decoder, packet.sequence, pb_str(&parts.content));
	if (packet.has_time)
		packet.has_time = decoder_time(decoder, &packet, parts.clock_id, parts.time);
	if (LIKELY(parts.content.tag == PACKET_TRACK_EVENT))
		decoder_track_event(decoder, &packet, pb_str(&parts.content));
	else if (parts.content.tag)
		read_content(decoder, &packet, &parts.content, nested);
	else if (packet.extra.len)
		read_flow(decoder, &packet);
}

/* Reads the whole packets that start `bytes`, and returns their size. */
static size_t read_run(struct decoder *decoder, struct str bytes, bool nested)
{
	struct pb pb = pb_over(bytes);
	const uint8_t *start = pb.at;
	const uint8_t *done = start;

	for (struct pb_field field; !decoder->error && pb_next(&pb, &field); done = pb.at) {
		if (field.tag != TRACE_PACKET)
			break;
		read_packet(decoder, pb_str(&field), nested);
	}
	return done - start;
}

/* How many bytes the packet that starts `data` needs at least, or 0 if no packet starts there. */
static size_t packet_size(struct str data)
{
	struct pb pb = pb_over(data);
	uint64_t size;

	if (!data.len)
		return 1;
	if (*pb.at++ != TRACE_PACKET)
		return 0;
	if (!pb_varint(&pb, &size))
		return data.len < PB_FIELD_MAX ? data.len + 1 : 0;
	return size > PACKET_MAX ? 0 : (const char *)pb.at - data.text + size;
}

/* Returns 1 at a clean end, 0 if bytes that are no whole packet are left, or -errno. */
static int read_packets(struct decoder *decoder, struct reader *reader)
{
	for (size_t size; (size = packet_size(reader->data));) {
		int r = reader_fill(reader, size);

		if (r < 0)
			return r;
		if (!r)
			return reader->data.len ? read_cut_block(decoder, reader->data)
						: !reader->cut_short;
		reader_skip(reader, read_run(decoder, reader->data, false));
		if (decoder->error)
			return decoder->error;
	}
	return 0;
}

static void report_skipped(const struct decoder *decoder, const char *name)
{
	static const char *const what[SKIPPED_COUNT] = {
		[SKIPPED_PACKET] = "packets of other kinds",
		[SKIPPED_ZSTD] = "blocks compressed with zstd",
		[SKIPPED_KERNEL] = "kernel events other than switches and wake-ups",
		[SKIPPED_PHASE] = "track events of unknown types",
		[SKIPPED_TYPED_ARGUMENT] = "typed fields of track events",
	};
	struct buf list = { 0 };

	for (int i = 0; i < SKIPPED_COUNT; i++)
		if (decoder->skipped[i])
			buf_printf(&list, "%s%s: %s", list.len ? "; " : "", what[i],
				   units_count(decoder->skipped[i]).text);
	if (list.len)
		trace_note(decoder->input->trace, "%s has parts that weft does not read (%s)", name,
			   buf_text(&list));
	buf_free(&list);
}

static void report_end(const struct decoder *decoder, const struct reader *reader, bool clean)
{
	struct trace *trace = decoder->input->trace;

	if (!clean && !packet_size(reader->data))
		trace_note(trace, "%s is damaged at offset %ju; only what comes before was read",
			   reader->name, (uintmax_t)reader->offset);
	else if (!clean || (decoder->ours && !decoder->whole))
		trace_note(trace, "%s is cut short at offset %ju; all that it holds was read",
			   reader->name, (uintmax_t)reader->offset);
}

int perfetto_read(struct reader *reader, struct input *input)
{
	struct decoder *decoder = MEM_NEW(struct decoder);

	decoder->input = input;
	decoder->metadata = cJSON_CreateObject();
	decoder->known_sites = MEM_NEW(struct known_site);

	int r = read_packets(decoder, reader);
	if (r >= 0) {
		metadata_merge(input, decoder->metadata);
		report_skipped(decoder, reader->name);
		report_end(decoder, reader, r);
	}
	decoder_free_sequences(decoder);
	decoder_free_tracks(decoder);
	cJSON_Delete(decoder->metadata);
	buf_free(&decoder->args);
	buf_free(&decoder->text);
	buf_free(&decoder->block);
	free(decoder->known_sites);
	free(decoder);
	return MIN(r, 0);
}

static struct str first_message(struct str bytes)
{
	return first_field(bytes, PB_TAG(1, BYTES));
}

/* The first byte is also a line feed, so text must fail the rest. */
bool perfetto_recognises(struct str head)
{
	bool has_content = false;

	/* OTLP also repeats field 1, but has a message where a bundle has the number of its CPU. */
	if (first_message(first_message(first_message(head))).len)
		return false;
	for (int i = 0; i < PACKETS_TO_RECOGNISE && head.len; i++) {
		size_t size = packet_size(head);

		if (!size)
			return has_content && !*head.text;
		if (size > head.len)
			return has_content ||
			       (size > FORMAT_HEAD_BYTES && memchr(head.text, 0, head.len));
		if (!pb_is_valid(first_message(head)))
			return false;
		has_content |= first_message(head).len > 0;
		head = (struct str){ head.text + size, head.len - size };
	}
	return has_content;
}
