# `make` builds build/bpfsampleprof. Test, lint and benchmark targets are in tests/tests.mk.

BUILD ?= build
CLANG ?= clang
BPFTOOL ?= $(firstword $(shell command -v bpftool) /usr/sbin/bpftool)
# protobuf-c 1.5 deprecates protoc-c in favor of protoc, which is in another package.
PROTOC ?= $(firstword $(shell command -v protoc) protoc-c)
PKG_CONFIG ?= pkg-config
CFLAGS ?= -O2 -g

# The one that the profiler will record on. It reads the recordings of all.
ARCHITECTURE := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine)))
ifeq ($(wildcard vmlinux/$(ARCHITECTURE).h),)
$(error $(CC) builds for '$(ARCHITECTURE)'; only x86_64 and aarch64 are supported)
endif

PACKAGES := libbpf libdw libelf libprotobuf-c libseccomp json-c zlib
REQUIRED_aarch64 := capstone
# An optional library is used if it is installed, unless it is named as in `make WITHOUT=ncursesw`. The
# sources see HAVE_ and its name in capitals.
OPTIONAL := capstone ncursesw libcurl expat nettle libdebuginfod libdeflate liblzma
FOUND := $(sort $(REQUIRED_$(ARCHITECTURE)) \
	$(foreach name,$(filter-out $(WITHOUT),$(OPTIONAL)),$(shell $(PKG_CONFIG) --exists $(name) && echo $(name))))
PACKAGES += $(FOUND)
# CI and the developers' targets set WERROR=-Werror. A newer compiler's warning must not stop a user's build.
WARNINGS = -Wall -Wextra -Wshadow $(WERROR)
# Without fused arithmetic, every architecture exports the same counts.
HOST_FLAGS := -std=gnu11 -D_GNU_SOURCE -ffp-contract=off -pthread -Iinclude -Iuser -isystem $(BUILD)/generated \
	$(shell $(PKG_CONFIG) --cflags $(PACKAGES)) -include $(BUILD)/generated/optional.h
# With -Og, GCC cannot inline what xxHash demands.
HOST_FLAGS += $(if $(filter -Og,$(CFLAGS)),-DXXH_NO_INLINE_HINTS)
# For BPF, clang does not know where the system keeps <asm/types.h>.
SYSTEM_HEADERS := $(shell $(CC) -E -v -xc /dev/null 2>&1 | sed -n 's|^ \(/[^ ]*\)$$|-idirafter \1|p')
bpf_flags = -std=gnu11 -target bpf -mcpu=v3 -O2 -g -Iinclude -Ivmlinux -Ibpf/$(1) \
	-DARCHITECTURE_TYPES='"$(1).h"' $(SYSTEM_HEADERS)
# libcurl and libdebuginfod are loaded only by the processes that use the network.
LIBRARIES := $(shell $(PKG_CONFIG) --libs $(filter-out libcurl libdebuginfod,$(PACKAGES))) -lZydis -liberty -ldl -lm -pthread

SOURCES := $(filter-out user/main.c,$(wildcard user/*/*.c user/*/*/*.c))
PROTOCOLS := $(patsubst %.proto,$(BUILD)/generated/%.pb-c,$(notdir $(wildcard user/*/*.proto)))
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o) $(PROTOCOLS:=.o)
GENERATED := $(BUILD)/generated/optional.h $(PROTOCOLS:=.h) \
	$(patsubst bpf/%.bpf.c,$(BUILD)/generated/%.skel.h,$(wildcard bpf/*.bpf.c))

.PHONY: all arm64 clean always
.DELETE_ON_ERROR:
.SECONDARY:

all: $(BUILD)/bpfsampleprof

$(BUILD)/bpfsampleprof: $(BUILD)/user/main.o $(BUILD)/libbpfsampleprof.a
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBRARIES) -o $@

$(BUILD)/libbpfsampleprof.a: $(OBJECTS)
	$(RM) $@
	$(AR) qcs $@ $^

$(BUILD)/%.o: %.c | $(GENERATED)
	@mkdir -p $(@D)
	$(CC) $(HOST_FLAGS) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) -MD -MP -c $< -o $@

# Rewritten only when the choice changes, which then rebuilds everything.
$(BUILD)/generated/optional.h: always
	@mkdir -p $(@D)
	@for name in $$(echo $(FOUND) | tr a-z A-Z); do echo "#define HAVE_$$name 1"; done > $@.$$$$; \
		if cmp -s $@.$$$$ $@; then rm $@.$$$$; else mv $@.$$$$ $@; fi

$(BUILD)/generated/%.o: $(BUILD)/generated/%.c | $(GENERATED)
	$(CC) $(HOST_FLAGS) $(CPPFLAGS) $(CFLAGS) -c $< -o $@

$(BUILD)/generated/page.html: $(wildcard user/export/page/*)
	@mkdir -p $(@D)
	user/export/page/assemble.sh > $@

$(BUILD)/user/export/html.o: $(BUILD)/generated/page.html
$(BUILD)/user/export/html.o: private HOST_FLAGS += -Wa,-I$(BUILD)/generated
# With LTO the page would be included at the link, without that path.
$(BUILD)/user/export/html.o: private override CFLAGS += -fno-lto

vpath %.proto $(wildcard user/*/)
$(BUILD)/generated/%.pb-c.c $(BUILD)/generated/%.pb-c.h: %.proto
	@mkdir -p $(@D)
	$(PROTOC) --proto_path=$(<D) --c_out=$(@D) $<

$(BUILD)/%.bpf.o: %.bpf.c
	@mkdir -p $(@D)
	$(CLANG) $(call bpf_flags,$(ARCHITECTURE)) $(WARNINGS) -MMD -MP -c $< -o $@

# Linking drops the DWARF sections and keeps the BTF.
$(BUILD)/generated/%.skel.h: $(BUILD)/bpf/%.bpf.o
	@mkdir -p $(@D)
	$(BPFTOOL) gen object $(<:.o=.linked.o) $<
	$(BPFTOOL) gen skeleton $(<:.o=.linked.o) name $*_bpf > $@

# Cross-builds ARM64_GOALS in $(BUILD)/arm64, against Debian's arm64 libraries. It installs nothing.
ARM64_GOALS ?= all
ARM64_ROOT := $(abspath $(BUILD))/sysroots/arm64
arm64:
	tests/vm/fetch-sysroot.sh arm64 $(ARM64_ROOT)
	PKG_CONFIG_SYSROOT_DIR=$(ARM64_ROOT) PKG_CONFIG_LIBDIR=$(ARM64_ROOT)/usr/lib/aarch64-linux-gnu/pkgconfig \
		$(MAKE) BUILD=$(BUILD)/arm64 CC='$(CLANG) --target=aarch64-linux-gnu --sysroot=$(ARM64_ROOT)' \
		LDFLAGS='$(LDFLAGS) -fuse-ld=lld' $(ARM64_GOALS)

clean:
	$(RM) -r $(BUILD)

-include packaging/packaging.mk packaging/static.mk
include tests/tests.mk
-include $(wildcard $(BUILD)/*/*.d $(BUILD)/user/*/*.d $(BUILD)/user/*/*/*.d $(BUILD)/tests/*/*.d)
