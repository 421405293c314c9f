# Benchmarks. They need the right to profile, and an idle machine. Sources, builds and recordings are
# kept in $(BUILD)/bench, or in $BENCH_CACHE; figures go to $(BUILD)/results.
# $BENCH_JOBS limits the compilers that run at once.
#
# `make bench` runs tests/bench/NAME.py, with $(NAME_OPTIONS), for each NAME in BENCHMARKS.
# `make bench BENCHMARKS=NAME` runs one. Each script lists its options under --help.

BENCHMARKS := sample_cost
BENCHMARKS += slowdown
BENCHMARKS += trace_length
BENCHMARKS += footprint
BENCHMARKS += kernel_memory
BENCHMARKS += production
BENCHMARKS += overlap
BENCHMARKS += imported_records
BENCHMARKS += symbolizer
BENCHMARKS += import_speed
BENCHMARKS += branch_import_speed
BENCHMARKS += complete_stacks
BENCHMARKS += traces
BENCHMARKS += traces_arm64
BENCHMARKS += report
BENCHMARKS += surface
BENCHMARKS += start_up
BENCHMARKS += kernel_frames
BENCHMARKS += kernel_profile
BENCHMARKS += flame_page
BENCHMARKS += merge
BENCHMARKS += fleet
BENCHMARKS += durability
BENCHMARKS += profile_match
BENCHMARKS += pgo
pgo_OPTIONS := --programs sqlite,lua,zstd,json --variants instrumented,ours-no-trace,ours

# The programs that benchmarks build must not inherit options such as -s.
run_benchmark = MAKEFLAGS= BUILD=$(BUILD) PYTHONPATH=tests/lib $(PYTHON) tests/bench/$(1).py

.PHONY: soak bench bench-pgo bench-tools

bench-tools:
	tests/install-packages.sh build bench
	$(MAKE) tools

# One recipe, so that benchmarks never overlap under `make -j`.
bench: bench-tools
	set -e; $(foreach name,$(BENCHMARKS),$(call run_benchmark,$(name)) $($(name)_OPTIONS);)

bench-pgo: bench-tools
	$(call run_benchmark,pgo) $(OPTIONS)
	$(call run_benchmark,large) $(large_OPTIONS)
	$(call run_benchmark,rounds)
	$(call run_benchmark,link_order)
	$(call run_benchmark,stale) $(stale_OPTIONS)
	$(call run_benchmark,changed_symbols)
	$(call run_benchmark,shared_branch)
	$(call run_benchmark,retarget_speed) $(retarget_speed_OPTIONS)

soak: bench-tools
	$(call run_benchmark,soak) $(OPTIONS)
