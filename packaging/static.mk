# `make static` builds $(BUILD)/static/bpfsampleprof, which needs no file of the host that it runs on.
# Included by the top Makefile.

# Debian has no static libZydis, so it is compiled from the source package, or from this source tree.
ZYDIS_SOURCE ?= $(BUILD)/sources/zydis

.PHONY: static

static: | $(ZYDIS_SOURCE)
	+$(MAKE) BUILD=$(BUILD)/static STATIC=1 ZYDIS_SOURCE=$(ZYDIS_SOURCE) WITHOUT='$(WITHOUT) libcurl expat nettle libdebuginfod'

$(BUILD)/sources/%:
	tests/lib/fetch-source.sh $* $(@D)

ifeq ($(STATIC),1)
ZYDIS_FLAGS := -DZYDIS_STATIC_BUILD -DZYCORE_STATIC_BUILD -isystem $(ZYDIS_SOURCE)/include
HOST_FLAGS += -DSTATIC_BUILD -fPIE $(ZYDIS_FLAGS)
# user/util/process/static_libc.c replaces these, which would load the host's shared libraries.
WRAPPED := getpwuid initgroups setlocale
LIBRARIES := -static-pie -Wl,--strip-debug $(WRAPPED:%=-Wl,--wrap=%) \
	$(shell $(PKG_CONFIG) --static --libs $(PACKAGES)) -liberty -lm -pthread

$(BUILD)/bpfsampleprof: $(BUILD)/libZydis.a

$(BUILD)/libZydis.a: $(patsubst $(ZYDIS_SOURCE)/src/%.c,$(BUILD)/zydis/%.o,$(wildcard $(ZYDIS_SOURCE)/src/*.c))
	$(RM) $@
	$(AR) qcs $@ $^

$(BUILD)/zydis/%.o: $(ZYDIS_SOURCE)/src/%.c
	@mkdir -p $(@D)
	$(CC) -fPIE $(ZYDIS_FLAGS) -I$(ZYDIS_SOURCE)/src $(CPPFLAGS) $(CFLAGS) -c $< -o $@

# The static libraries of elfutils 0.192, as in Debian 13, lack one of their own object files.
ifeq ($(shell nm $$($(CC) -print-file-name=libelf.a) 2>&1 | sed -n 's/.* \([TU]\) eu_tsearch$$/\1/p' | sort -u),U)
ELFUTILS_SOURCE ?= $(BUILD)/sources/elfutils
$(BUILD)/bpfsampleprof: $(BUILD)/eu-search.o
$(BUILD)/eu-search.o: | $(ELFUTILS_SOURCE)
	$(CC) -fPIE -D_GNU_SOURCE -I$(ELFUTILS_SOURCE)/lib $(CPPFLAGS) $(CFLAGS) -c $(ELFUTILS_SOURCE)/lib/eu-search.c -o $@
endif
endif
