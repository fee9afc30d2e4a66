#include "target/handover/commands.h"

#include <errno.h>

#include "target/io/fused.h"
#include "util/iov.h"

/* These values are in the format. */
enum stage {
	TO_START = 0,
	FETCHING = 1,
	ANSWERED = 2,
};

static const struct weft_note_member members[] = {
	WEFT_NOTE_MEMBER(BYTES, "entry", struct weft_request, cmd),
	WEFT_NOTE_MEMBER(NUMBER, "length", struct weft_request, length),
	WEFT_NOTE_MEMBER(NUMBER, "direction", struct weft_request, direction),
	WEFT_NOTE_MEMBER(NUMBER, "arrived_ns", struct weft_request, arrived_ns),
	WEFT_NOTE_MEMBER(NUMBER, "cancel_status", struct weft_request, cancel_status),
	{ NULL },
};

bool weft_command_is_repeated(const struct weft_request *request)
{
	return request->waiting_for == WEFT_WAIT_SEND && request->is_io &&
	       request->cmd.opcode == WEFT_NVME_READ && weft_request_returns_data(request) &&
	       !request->partly_sent && !request->cancel_status;
}

uint64_t weft_commands_data_bytes(const struct weft_queue *queue)
{
	uint64_t bytes = 0;

	weft_queue_for_each_request(request, queue) {
		if (request->memory == WEFT_MEMORY_HEAP
			    ? !weft_command_is_repeated(request)
			    : request->waiting_for == WEFT_WAIT_SEND && request->partly_sent)
			bytes += request->length;
	}
	return bytes;
}

static enum stage stage_of(const struct weft_request *request)
{
	if (request->waiting_for == WEFT_WAIT_SEND && !weft_command_is_repeated(request))
		return ANSWERED;
	return request->waiting_for == WEFT_WAIT_HOST_DATA ? FETCHING : TO_START;
}

static bool has_data(const struct weft_request *request, enum stage stage)
{
	if (stage == ANSWERED)
		return weft_request_returns_data(request);
	return stage == TO_START && request->direction == WEFT_NVME_HOST_TO_CTRLR &&
	       request->memory != WEFT_MEMORY_NONE;
}

static const struct weft_ns *ns_of(const struct weft_request *request)
{
	return weft_ns_find(request->queue->binding.subsystem, request->cmd.nsid);
}

static void pack_unanswered(const struct weft_request *request, struct weft_parcel *out)
{
	const struct weft_request *partner = weft_fused_partner_of(request);

	weft_note_put_number(out, "turn", request->turn);
	if (!request->is_io)
		return;
	weft_note_put_number(out, "has_found_namespace", true);
	weft_note_put_number(out, "has_lost_namespace",
			     !ns_of(request) || ns_of(request)->serial != request->io.ns_serial);
	weft_note_put_number(out, "partner", partner ? partner->index + 1U : 0);
}

static void pack(const struct weft_request *request, struct weft_parcel *out)
{
	enum stage stage = stage_of(request);

	weft_note_put_number(out, "index", request->index);
	weft_note_put_number(out, "stage", stage);
	weft_note_put_members(out, members, request);
	if (stage == ANSWERED) {
		weft_note_put_number(out, "status", request->status);
		weft_note_put_number(out, "result", request->result);
	} else {
		pack_unanswered(request, out);
	}

	void *room = has_data(request, stage) ? weft_note_put_room(out, "data", request->length) : NULL;

	if (room)
		weft_iov_read(request->iov, 0, room, request->length);
}

void weft_commands_pack(const struct weft_queue *queue, struct weft_parcel *out)
{
	weft_queue_for_each_request(request, queue) {
		if (request->waiting_for == WEFT_WAIT_COMMAND)
			continue;
		weft_note_begin(out, "command");
		pack(request, out);
		weft_note_end(out);
	}
}

static void unpack_unanswered(struct weft_request *request, struct weft_note note)
{
	uint32_t partner = (uint32_t)weft_note_number(note, "partner", WEFT_PARTNER_TO_COME);
	const struct weft_ns *ns = request->is_io ? ns_of(request) : NULL;
	bool is_first_half = (request->cmd.flags & WEFT_NVME_CMD_FUSE_MASK) == WEFT_NVME_CMD_FUSE_FIRST;

	request->is_set_aside = true;
	request->turn = (uint16_t)weft_note_number(note, "turn", UINT16_MAX);
	/* No namespace here has so high a serial number. */
	if (weft_note_number(note, "has_found_namespace", 1))
		request->io.ns_serial =
			ns && !weft_note_number(note, "has_lost_namespace", 1) ? ns->serial : UINT32_MAX;
	if (partner)
		request->io.partner = partner - 1;
	else
		request->io.partner =
			is_first_half && !request->cancel_status ? WEFT_PARTNER_TO_COME : WEFT_PARTNER_GONE;
}

static bool is_sound(const struct weft_request *request, enum stage stage, size_t data_bytes)
{
	bool from_host = request->direction == WEFT_NVME_HOST_TO_CTRLR;

	if (stage == ANSWERED)
		return data_bytes == (weft_request_returns_data(request) ? request->length : 0);
	if (request->length > WEFT_BUF_REQUEST_MAX || request->direction != weft_cmd_direction(&request->cmd))
		return false;
	if (stage == FETCHING)
		return from_host && request->length && !data_bytes;
	return !data_bytes || (from_host && data_bytes == request->length);
}

static int fail_damaged(struct weft_error *error)
{
	return weft_fail(error, -EPROTO, "the handover has a command that is damaged");
}

static int unpack(struct weft_queue *queue, struct weft_note note, struct weft_error *error)
{
	static const uint8_t waits[] = {
		[TO_START] = WEFT_WAIT_RESUME, [FETCHING] = WEFT_WAIT_HOST_DATA, [ANSWERED] = WEFT_WAIT_SEND
	};
	struct weft_request *request =
		weft_queue_take_request_at(queue, (uint32_t)weft_note_number(note, "index", UINT16_MAX));
	enum stage stage = (enum stage)weft_note_number(note, "stage", ANSWERED);
	size_t data_bytes;
	const void *data = weft_note_bytes(note, "data", &data_bytes);

	if (!request)
		return fail_damaged(error);
	weft_note_get_members(note, members, request);
	request->waiting_for = waits[stage];
	request->is_io = weft_queue_takes_as_io(queue, &request->cmd);
	if (stage == ANSWERED) {
		request->status = (uint16_t)weft_note_number(note, "status", UINT16_MAX);
		request->result = weft_note_number(note, "result", UINT64_MAX);
	} else {
		unpack_unanswered(request, note);
	}
	if (!is_sound(request, stage, data_bytes))
		return fail_damaged(error);
	if ((data_bytes || stage == FETCHING) && !weft_request_use_heap(request, data))
		return weft_fail(error, -ENOMEM, "there is no memory for the data of the hosts' commands");
	return 0;
}

int weft_commands_unpack(struct weft_queue *queue, struct weft_note note, struct weft_error *error)
{
	weft_note_for_each(command, note, "command") {
		if (unpack(queue, command, error))
			return error->code;
	}
	weft_queue_for_each_request(request, queue) {
		const struct weft_request *partner = weft_fused_partner_of(request);

		if (partner && (partner == request || weft_fused_partner_of(partner) != request))
			return fail_damaged(error);
	}
	return 0;
}
