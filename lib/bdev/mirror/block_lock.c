#include "bdev/mirror/block_lock.h"

#include "util/common.h"

enum {
	UNIT_SHIFT = 12,
	WORD_UNITS = 32,
};

#define ONE_WAITER (UINT64_C(1) << WORD_UNITS)

struct part {
	_Atomic uint64_t *word;
	uint64_t bits;
};

void weft_block_lock_init(struct weft_block_lock *lock)
{
	pthread_mutex_init(&lock->mutex, NULL);
	weft_list_init(&lock->waiting);
}

void weft_block_hold_init(struct weft_block_hold *hold, struct weft_block_lock *lock, uint64_t offset_bytes,
			  uint64_t length_bytes)
{
	uint64_t first = offset_bytes >> UNIT_SHIFT, last = (offset_bytes + length_bytes - 1) >> UNIT_SHIFT;
	uint64_t span = first / WORD_UNITS;
	/* Each GiB begins at another word, or else streams that keep in step would keep meeting. */
	uint64_t rotation = span / WEFT_BLOCK_LOCK_WORDS * 5063;

	hold->lock = lock;
	hold->first = first;
	hold->last = last;
	hold->first_word = (span + rotation) % WEFT_BLOCK_LOCK_WORDS;
	hold->words = (uint32_t)(last / WORD_UNITS - span + 1);
	hold->taken = 0;
}

/* Words are taken in the table's order, so that no two holds can wait for each other. */
static inline struct part part_of(const struct weft_block_hold *hold, uint32_t turn)
{
	uint32_t before_wrap = WEFT_BLOCK_LOCK_WORDS - hold->first_word;
	uint32_t index = weft_likely(hold->words <= before_wrap) ? turn : (turn + before_wrap) % hold->words;
	uint32_t bits = UINT32_MAX;

	if (index == 0)
		bits &= UINT32_MAX << hold->first % WORD_UNITS;
	if (index == hold->words - 1)
		bits &= UINT32_MAX >> (WORD_UNITS - 1 - hold->last % WORD_UNITS);
	return (struct part){ &hold->lock->words[(hold->first_word + index) % WEFT_BLOCK_LOCK_WORDS], bits };
}

static inline bool take_free_words(struct weft_block_hold *hold)
{
	for (; hold->taken < hold->words; hold->taken++) {
		struct part part = part_of(hold, hold->taken);
		uint64_t word = 0;

		while (!atomic_compare_exchange_weak(part.word, &word, word | part.bits)) {
			if (word >= ONE_WAITER || (word & part.bits))
				return false;
		}
	}
	return true;
}

static void go_on(struct weft_msg *msg)
{
	struct weft_block_hold *hold = weft_container_of(msg, struct weft_block_hold, msg);

	if (weft_block_hold_take(hold, hold->reactor, hold->granted))
		hold->granted(hold);
}

/* Under the mutex. While any hold waits for a word, only this sets its bits. */
static void serve(struct weft_block_lock *lock, _Atomic uint64_t *word)
{
	uint64_t wanted_ahead = 0;

	weft_list_for_each_safe(hold, &lock->waiting, struct weft_block_hold, link) {
		struct part part = part_of(hold, hold->taken);

		if (part.word != word)
			continue;
		if (part.bits & (*word | wanted_ahead)) {
			wanted_ahead |= part.bits;
			continue;
		}
		*word += part.bits - ONE_WAITER;
		hold->taken++;
		weft_list_remove(&hold->link);
		weft_reactor_post(hold->reactor, &hold->msg, go_on);
	}
}

static WEFT_COLD void wait_for_next_word(struct weft_block_hold *hold)
{
	struct weft_block_lock *lock = hold->lock;
	_Atomic uint64_t *word = part_of(hold, hold->taken).word;

	pthread_mutex_lock(&lock->mutex);
	*word += ONE_WAITER;
	weft_list_append(&lock->waiting, &hold->link);
	serve(lock, word);
	pthread_mutex_unlock(&lock->mutex);
}

bool weft_block_hold_take(struct weft_block_hold *hold, struct weft_reactor *reactor,
			  void (*granted)(struct weft_block_hold *hold))
{
	if (weft_likely(take_free_words(hold)))
		return true;
	hold->reactor = reactor;
	hold->granted = granted;
	wait_for_next_word(hold);
	return false;
}

bool weft_block_hold_try(struct weft_block_hold *hold)
{
	if (weft_likely(take_free_words(hold)))
		return true;
	weft_block_hold_release(hold);
	return false;
}

static WEFT_COLD void serve_waiters(struct weft_block_lock *lock, _Atomic uint64_t *word)
{
	pthread_mutex_lock(&lock->mutex);
	serve(lock, word);
	pthread_mutex_unlock(&lock->mutex);
}

void weft_block_hold_release(struct weft_block_hold *hold)
{
	while (hold->taken) {
		struct part part = part_of(hold, --hold->taken);

		if (weft_unlikely(atomic_fetch_sub(part.word, part.bits) >= ONE_WAITER))
			serve_waiters(hold->lock, part.word);
	}
}
