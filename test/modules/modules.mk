# Bdev modules, which test/e2e/test_bdev_modules.py builds for itself; this is for the linters. Part of the Makefile.

MODULE_SOURCES := $(wildcard examples/bdev_module/*.c test/modules/*.c)
SOURCES += $(MODULE_SOURCES)
objects: $(call objects,$(MODULE_SOURCES))
