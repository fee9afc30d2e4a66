/*
 * Hosts that an input steers, over either fabric. They connect queues and send commands that begin
 * well-formed, so that what the input spoils is met deep in the target.
 */
#pragma once

#include "fuzz.h"
#include "weft/spec/fabrics.h"

enum {
	QUEUES_MAX = 6,
	COMMANDS_MAX = 300, /* on each queue; a command's ID is its number there */
	COMMAND_DATA_SIZE = sizeof(struct weft_nvmf_connect_data),
};

struct command {
	struct weft_nvme_cmd cmd;
	uint32_t length;
	const uint8_t *data; /* NULL, or COMMAND_DATA_SIZE bytes with which what it writes begins */
	bool outstanding;
};

struct queue {
	unsigned index;
	uint16_t qid, entries;
	unsigned sent;
	struct weft_nvme_cpl last_completion;
	struct command commands[COMMANDS_MAX];
};

struct fabric {
	void (*open)(struct queue *queue, struct input *input);
	/* Describes the data, calls command_spoil(), and sends. */
	void (*send)(struct queue *queue, struct command *command, struct input *input);
	void (*meddle)(struct queue *queue, struct input *input);
	/* Does all that the target waits for. Says whether its commands must now be answered. */
	bool (*relent)(struct queue *queue);
	void (*hang_up)(struct queue *queue);
	void (*free)(struct queue *queue);
};

/* One input, from no queues to no queues. */
void hosts_run(const struct fabric *fabric, struct input *input);

/* Anything but its ID. */
void command_spoil(struct command *command, struct input *input);

enum weft_nvme_direction command_direction(const struct command *command);

/* Fills `bytes` with what it writes, from `offset` on. */
void command_get_data(const struct command *command, uint32_t offset, uint8_t *bytes, uint32_t size);

/* It must be outstanding. */
struct command *queue_find_command(struct queue *queue, uint16_t cid);
void queue_complete(struct queue *queue, struct weft_nvme_cpl completion);
