/* The ways in which RDMA devices differ, for tests that must hold on all of them. */
#pragma once

#include "rdma_host.h"

/* Starts the rig on each kind of device, with `rig_opts` as they are now, runs `test`, and stops it. */
void rig_on_every_kind(void (*test)(void));
