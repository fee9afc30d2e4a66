/*
 * A connection that is on its way between two reactors is read by neither. Whoever counts on the reactors'
 * next turns to read all that has arrived bars such transits meanwhile.
 */
#pragma once

#include <stdbool.h>

/* Any reactor. False while they are barred, and then there is nothing to end. */
bool weft_transit_begin(void);
void weft_transit_end(void);

/* For a thread that may block. The first waits for those under way, so a hung reactor may hang it. */
void weft_transits_bar(void);
void weft_transits_allow(void);
