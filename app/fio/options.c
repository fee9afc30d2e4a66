#include "options.h"

#include "driver.h"

int refuse_unless_default(const struct fio_option *option, void *values)
{
	const struct engine_options *options = values;
	bool harmless = option->def ? options->number == strtoul(option->def, NULL, 0) : !options->pi_checks;

	if (!harmless)
		say("remove %s: %s", option->name, option->help);
	return !harmless;
}
