/* Whatever an input says, a fuzzer makes no socket, and weft's open() reaches no file or device. */
#pragma once

void confine(void);

/* Makes one exception, for a file of the fuzzer's own. `path` is not copied. */
void confine_permit(const char *path);
