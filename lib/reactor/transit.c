#include "reactor/transit.h"

#include <stdatomic.h>
#include <unistd.h>

enum {
	LOOK_US = 100
};

/* Each side raises its own count before it looks at the other's. */
static atomic_uint transits, bars;

bool weft_transit_begin(void)
{
	transits++;
	if (!bars)
		return true;
	transits--;
	return false;
}

void weft_transit_end(void)
{
	transits--;
}

void weft_transits_bar(void)
{
	bars++;
	while (transits)
		usleep(LOOK_US);
}

void weft_transits_allow(void)
{
	bars--;
}
