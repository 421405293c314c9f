# Targets for developers. Included by the top Makefile.

PYTHON ?= /usr/bin/python3
FUZZ_SECONDS ?= 600
# One compilation serves the unit tests and the fuzz targets.
SANITIZED = $(MAKE) BUILD=$(BUILD)/sanitize CC='$(CLANG)' COVERAGE=-fsanitize=fuzzer-no-link \
	CFLAGS='-O1 -gline-tables-only -DSANITIZED -fsanitize=address,undefined -fno-sanitize-recover=all'

# Each C file in tests/unit is one cmocka program. Each in tests/tools is a program that the Python
# tests and benchmarks run, to reach the product's modules from outside.
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/*.c))
ifneq ($(ARCHITECTURE),x86_64)
UNIT_TESTS := $(filter-out %/x86_semantics_test,$(UNIT_TESTS))
endif
TOOLS := $(patsubst %.c,$(BUILD)/%,$(filter-out %.bpf.c,$(wildcard tests/tools/*.c)))
TOOLS += $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/tools/*.bpf.c))
# Each in tests/fuzz/targets is one libFuzzer program. FUZZ_TARGETS=NAME... chooses among them.
FUZZ_TARGETS ?= $(basename $(notdir $(wildcard tests/fuzz/targets/*.c)))
FUZZERS := $(FUZZ_TARGETS:%=$(BUILD)/tests/fuzz/targets/%)

.PHONY: test test-fast test-programs unit sanitize fuzz fuzzers tools lint format
.PHONY: check-toolchains check-release check-newest-kernel check-distributions

test sanitize fuzz: export WERROR := -Werror

$(BUILD)/tests/%.o: HOST_FLAGS += -Ibpf -Itests -Itests/lib
$(BUILD)/user/%.o: HOST_FLAGS += $(COVERAGE)

$(UNIT_TESTS) $(filter-out %.o,$(TOOLS)): %: %.o $(BUILD)/libbpfsampleprof.a
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBRARIES) -lcmocka -o $@

$(BUILD)/tests/unit/aarch64_semantics_test: | $(BUILD)/tests/unit/aarch64_semantics_test.executor
# It lies high up, where no random stack pointer falls into its signal stack.
$(BUILD)/tests/unit/aarch64_semantics_test.executor: tests/lib/aarch64_executor.s
	@mkdir -p $(@D)
	$(CLANG) --target=aarch64-linux-gnu -nostdlib -static -fuse-ld=lld -Wl,--image-base=0x300000000000 $< -o $@

tools: all $(TOOLS)

test-programs: tools $(UNIT_TESTS)

unit: $(UNIT_TESTS)
	@set -e; for test in $^; do echo $$test; $$test; done

$(FUZZERS): %: %.o $(BUILD)/tests/fuzz/harness.o $(BUILD)/libbpfsampleprof.a
	$(CC) $(CFLAGS) $(LDFLAGS) -fsanitize=fuzzer -Wl,--wrap=worker_start,--wrap=worker_finish $^ $(LIBRARIES) -o $@

fuzzers: all $(FUZZERS) $(BUILD)/tests/tools/make_recording
	BUILD=$(BUILD) PYTHONPATH=tests/lib $(PYTHON) tests/fuzz/run.py $(FUZZ_OPTIONS) $(FUZZ_TARGETS)

sanitize:
	+$(SANITIZED) unit fuzzers

fuzz:
	+$(SANITIZED) fuzzers FUZZ_OPTIONS=--seconds=$(FUZZ_SECONDS)

test: unit tools
	$(PYTHON) -m pytest --numprocesses=2 --dist=loadgroup tests

# Needs no root.
test-fast: tools
	$(PYTHON) -m pytest --numprocesses=2 --dist=loadgroup -m 'not (root or guest or browser or slow)' tests

check-toolchains:
	+tests/packaging/check-toolchain.sh debian-13 $(BUILD)/toolchains/debian-13
	+tests/packaging/check-toolchain.sh glibc-2.28 $(BUILD)/toolchains/glibc-2.28

# The next three need root, and are not part of CI: they take minutes, and their packages change daily.
RELEASE ?= trixie
check-release:
	tests/install-packages.sh release
	tests/vm/check-release.sh $(RELEASE) $(BUILD)/releases/$(RELEASE)

check-newest-kernel: tools
	$(RM) -r $(BUILD)/kernels/unstable
	tests/vm/fetch-kernel.sh linux-image-cloud-amd64 $(BUILD)/kernels/unstable unstable
	KERNEL_SUITE=unstable $(PYTHON) -m pytest -k unstable tests

# The guest runs the executable that RELEASE's compilers and libraries built.
check-distributions: check-release
	+PROFILER=$(BUILD)/releases/$(RELEASE)/bpfsampleprof $(MAKE) check-newest-kernel

tracked = $(shell find $(1) -name '$(2)' | sort)
C_FILES = $(call tracked,bpf include user vmlinux tests,*.[ch]) $(call tracked,tests,*.cc)
TIDIED = $(patsubst %,$(BUILD)/tidy/%.ok,$(filter %.c %.cc,$(C_FILES)))

$(BUILD)/tidy/%.bpf.c.ok: %.bpf.c $(wildcard bpf/*.h bpf/*/*.h) .clang-tidy
	clang-tidy --quiet $< -- $(call bpf_flags,x86_64)
	clang-tidy --quiet $< -- $(call bpf_flags,aarch64)
	@mkdir -p $(@D) && touch $@

$(BUILD)/tidy/%.c.ok: %.c .clang-tidy | $(GENERATED)
	clang-tidy --quiet $< -- $(HOST_FLAGS) -Ibpf -Itests -Itests/lib
	@mkdir -p $(@D) && touch $@

$(BUILD)/tidy/tests/bench/branch_recorder.c.ok: private HOST_FLAGS += \
	$(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags valgrind 2>/dev/null))

$(BUILD)/tidy/%.cc.ok: %.cc .clang-tidy
	clang-tidy --quiet $< -- -std=c++20 -Wno-deprecated-volatile
	@mkdir -p $(@D) && touch $@

lint: $(TIDIED)
	clang-format --dry-run -Werror $(C_FILES)
	shellcheck .ci/run $(call tracked,tests user packaging,*.sh) packaging/*.bash packaging/debian/p*
	NODE_PATH=/usr/share/nodejs eslint --format unix user/export/page
	$(PYTHON) -m flake8 tests

format:
	clang-format -i $(C_FILES)

-include tests/bench/bench.mk $(wildcard $(BUILD)/tests/fuzz/targets/*.d)
