/*
 * NVMe bdevs in a live upgrade. The successor makes their paths and disks from the description (inherit.h).
 * It connects to a remote target while the predecessor still serves, which writes nothing, so those disks see
 * no pause. A drive, or a target with no controller to spare, is shut down by the predecessor after the
 * commit, and its I/O waits until the successor has opened it (bdev/reopening.h).
 */
#pragma once

#include "handover/part.h"

extern const struct weft_handover_part weft_nvme_handover;
