/* Both sides of DH-HMAC-CHAP, whose messages to each other are spoiled, cut short or repeated. */
#include "support/fuzz.h"
#include "wire/dhchap.h"

enum {
	MESSAGES_MAX = 8
};

static struct weft_secret secret(uint8_t fill, uint8_t hash)
{
	return (struct weft_secret){
		.kind = WEFT_SECRET_DHCHAP, .hash = hash, .length = 32, .bytes = { fill }
	};
}

/* Says whether it arrived as it was sent. */
static bool deliver(struct weft_dhchap *from, struct weft_dhchap *to, struct input *input)
{
	size_t length = take_rarely(input) ? take_u16(input) % from->out_length + 1 : from->out_length;
	uint8_t *message = memcpy(malloc(length), from->out, length);
	bool is_intact = !spoil(input, message, length) && length == from->out_length;
	bool repeats = take_rarely(input);

	from->out_length = 0;
	for (int i = 0; i <= repeats; i++)
		weft_dhchap_take(to, message, length);
	free(message);
	REQUIRE(to->out_length <= sizeof(to->out), "a message overran its buffer");
	REQUIRE(to->state != WEFT_DHCHAP_FAILED || to->fault, "a failure names no cause");
	return is_intact && !repeats;
}

void fuzz_one(struct input *input)
{
	struct weft_dhchap host = { .hostnqn = "host", .subnqn = "subsystem" }, ctrlr = host;
	bool host_is_wrong = take_rarely(input), ctrlr_is_wrong = take_rarely(input),
	     is_two_way = take_u8(input) & 1;
	uint8_t hash = take_u8(input) % 4;
	bool is_intact = true;

	ctrlr.choices[0] = (struct weft_dhchap_secrets){ secret(4, hash), secret(5, hash) };
	ctrlr.choices[1] = (struct weft_dhchap_secrets){ secret(1, hash), secret(2 + ctrlr_is_wrong, hash) };
	ctrlr.choice_count = 2;
	host.choices[0].host = secret(1 - host_is_wrong, hash);
	if (is_two_way)
		host.choices[0].ctrlr = secret(2, hash);
	host.policy.hashes = take_u8(input) % 8;
	/* The others are too slow. */
	ctrlr.policy.groups = host.policy.groups = 1 << (take_rarely(input) ? WEFT_FFDHE2048 : WEFT_DH_NULL);
	weft_dhchap_begin_as_host(&host, take_u16(input));
	for (int i = 0; i < MESSAGES_MAX && (host.out_length || ctrlr.out_length); i++) {
		is_intact &= host.out_length ? deliver(&host, &ctrlr, input) : deliver(&ctrlr, &host, input);
		REQUIRE(!host_is_wrong || (ctrlr.state != WEFT_DHCHAP_SUCCEEDED &&
					   ctrlr.state != WEFT_DHCHAP_AWAITS_SUCCESS2),
			"a host without the key was accepted");
		REQUIRE(!(is_two_way && ctrlr_is_wrong) || host.state != WEFT_DHCHAP_SUCCEEDED,
			"a controller without the key was accepted");
	}
	if (is_intact && !host_is_wrong && !(is_two_way && ctrlr_is_wrong))
		REQUIRE(host.state == WEFT_DHCHAP_SUCCEEDED && ctrlr.state == WEFT_DHCHAP_SUCCEEDED,
			"the right keys failed");
	weft_dhchap_fini(&host);
	weft_dhchap_fini(&ctrlr);
}
