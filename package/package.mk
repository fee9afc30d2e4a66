# Installing and packaging; part of the Makefile.

.PHONY: install
install: all
	install -D -t '$(DESTDIR)$(PREFIX)/bin' $(PROGRAMS)
	install -D -m 644 -t '$(DESTDIR)$(PREFIX)/include/weft' include/weft/*.h

install: install-engines
.PHONY: install-engines
install-engines: $(ENGINES)
	$(if $^,install -D -m 644 -t '$(DESTDIR)$(PREFIX)/lib' $^)
