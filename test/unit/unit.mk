# It makes the pool of child I/Os run out.
$(BUILD)/test/bdev_slots_test: private LINK_FLAGS += -Wl,--wrap=aligned_alloc

# They refuse the pool of bounce buffers more memory.
$(BUILD)/test/bounce_test $(BUILD)/test/mirror_io_test: private LINK_FLAGS += -Wl,--wrap=weft_region_create
