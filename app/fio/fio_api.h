/* fio's own headers, from the source tree that ./configure --with-fio names. */
#pragma once

#include <config-host.h> /* first: it decides the layout of fio's structures */

#include <fio.h>
#include <optgroup.h>
#include <smalloc.h>
