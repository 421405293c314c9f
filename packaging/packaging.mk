# `make install`, `make uninstall` and `make deb`. Included by the top Makefile.

PREFIX ?= /usr/local
VERSION := $(shell sed -n 's/.*argp_program_version = "bpfsampleprof \(.*\)";/\1/p' user/main.c)

INSTALL_ROOT = $(DESTDIR)$(PREFIX)
INSTALLED_PROGRAM := bin/bpfsampleprof
INSTALLED_MANUAL := share/man/man1/bpfsampleprof.1
INSTALLED_COMPLETION := share/bash-completion/completions/bpfsampleprof
INSTALLED_UNIT := lib/systemd/system/bpfsampleprof.service
INSTALLED_DOCS := share/doc/bpfsampleprof

.PHONY: install uninstall deb

# Generated files go directly to their destination, so `sudo make install` leaves no root-owned file in $(BUILD).
install: $(BUILD)/bpfsampleprof
	install -D $< "$(INSTALL_ROOT)/$(INSTALLED_PROGRAM)"
	manual=$$(packaging/manual.sh $<) && \
		printf '%s\n' "$$manual" | install -D -m 644 /dev/stdin "$(INSTALL_ROOT)/$(INSTALLED_MANUAL)"
	install -D -m 644 packaging/completion.bash "$(INSTALL_ROOT)/$(INSTALLED_COMPLETION)"
	sed 's|/usr/$(INSTALLED_PROGRAM)|"$(PREFIX)/$(INSTALLED_PROGRAM)"|' packaging/bpfsampleprof.service | \
		install -D -m 644 /dev/stdin "$(INSTALL_ROOT)/$(INSTALLED_UNIT)"
	install -D -m 644 -t "$(INSTALL_ROOT)/$(INSTALLED_DOCS)" README.md CHANGELOG.md LICENSE
	install -D -m 644 -t "$(INSTALL_ROOT)/$(INSTALLED_DOCS)/docs" docs/*.*

uninstall:
	$(RM) $(foreach part,PROGRAM MANUAL COMPLETION UNIT,"$(INSTALL_ROOT)/$(INSTALLED_$(part))")
	$(RM) -r "$(INSTALL_ROOT)/$(INSTALLED_DOCS)"

deb: $(BUILD)/bpfsampleprof
	$(RM) -r $(BUILD)/package
	$(MAKE) install PREFIX=/usr DESTDIR=$(BUILD)/package/debian/bpfsampleprof
	packaging/debian/build.sh $(BUILD)/package $(VERSION) $(BUILD)
