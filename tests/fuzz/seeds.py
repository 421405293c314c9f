"""Makes the first inputs of each fuzz target, from the sample programs."""
import gzip
import struct
import zlib

from firmware import CORTEX_M3, FLASH, build_firmware
from kernel_image import build_kernel_image
from malformed_inputs import assemble
from s3_server import make_key
from stripping import add_mini_debug_info, make_zip, remove_section_headers
from support import PROFILING_FLAGS, PROGRAMS, build, read_function_addresses, run
from synthetic_recordings import (ANONYMOUS, OTHER, TIME, export, export_llvm_profile, list_instructions,
                                  make_context, make_named_stacks, make_recording, make_sample, make_samples_in)

# Without padding between segments, most changes hit bytes that mean something.
COMPACT = ["-Wl,-z,noseparate-code,-z,norelro,--build-id"]
HEADER_SIZE = 40  # Of the file and of its first chunk.
WITHOUT_CFA = ".pushsection .text; .cfi_startproc simple; .cfi_offset 16, -8; nop; .cfi_endproc; .popsection"
BASE = 0x55d000000000


def generate_binaries(program):
    path = program.with_name("seed")
    program.with_suffix(".prof").write_text(next(generate_llvm_profiles(program)))
    yield program.read_bytes()
    yield build("inline_levels.c", path, *PROFILING_FLAGS, "-gsplit-dwarf", *COMPACT).read_bytes()
    for source in "firmware.c", "hard_tables.s":
        yield build(source, path, "--target=aarch64-linux-gnu", "-O2", "-fno-asynchronous-unwind-tables",
                    "-fno-unwind-tables", "-shared", "-fPIC", "-nostdlib", "-fuse-ld=lld", *COMPACT).read_bytes()
    yield build("inline_levels.c", path, "-O2", "-g", "-fpseudo-probe-for-profiling", *COMPACT).read_bytes()
    for flags in ["-static"], ["-pie", "-fuse-ld=lld", "-Wa,-defsym,GO_1_27=1"]:
        yield build("go_module.s", path, "-nostdlib", *flags, *COMPACT).read_bytes()
    for target in "x86_64-linux-gnu", "aarch64-linux-gnu":
        yield build("kernel_code.c", path, f"--target={target}", "-O2", "-g", "-c").read_bytes()
    yield build_kernel_image(path.parent, "x86_64").read_bytes()
    for transform in add_mini_debug_info, remove_section_headers:
        transform(build("paths.c", path, "-O2", "-g", "-fno-asynchronous-unwind-tables", "-rdynamic", *COMPACT))
        yield path.read_bytes()
    yield make_zip(path.with_suffix(".zip"), [program])[0].read_bytes()
    yield assemble(path, WITHOUT_CFA).read_bytes()
    for source, compiler, *flags in [("shapes.c", "gcc", "-gdwarf-4", "-no-pie"),
                                     ("inline_classes.cc", "g++", "-gz", "-shared", "-fPIC"),
                                     ("inline_levels.c", "gcc", "-fno-asynchronous-unwind-tables", "-gdwarf64")]:
        yield build(source, path, "-O2", "-g", *flags, *COMPACT, compiler=compiler).read_bytes()
    for target in CORTEX_M3, ["--target=armv7a-none-eabi"], ["--target=aarch64-none-elf", "-funwind-tables"], \
            ["--target=powerpc-none-eabi"]:
        yield build_firmware(path, target, FLASH, "-Wl,--nmagic").read_bytes()


def generate_recordings(program):
    code = [address for function, address, _, _ in list_instructions(program) if function in ("main", "outer")]
    lines = [program, ("other", ANONYMOUS, "jit"), ("label", "zone", "west"), make_context(command="app", cgroup="/a"),
             *(make_sample((0, caller), (0, leaf), count=9) for caller, leaf in zip(code[::-7], code[::5])),
             *(("run", 5, first, last, target) for first, last, target in zip(code[::9], code[3::9], code[::4])),
             make_context("depth"), make_sample(in_kernel=1), make_sample((0, code[0]), event=1, in_kernel=1),
             *make_named_stacks({"_ZN1a1bEv;_RNvC1c1d;_ZN1a1bEv": 3}, binary=1)]
    for last in [], [("resolve",)]:
        make_recording(program.parent, *lines, *last, events=[("cpu-clock", TIME), ("faults", OTHER)])
        yield (program.parent / "recording").read_bytes()


def generate_address_lists(program):
    for header_line, line_format in [("", "{pc:#x}\n"), ("\ufeffRun 3\n", "{row}. {pc:x} # note\r\n"),
                                     ("", "{count:7} {pc:x}\n"),
                                     ('"Program counter";"Hit count"\n', '"{pc:#x}";"{count:.2E}"\r'),
                                     ("```\n", "{caller:#x} -> {pc:#x}, {count}\n"),
                                     ("time,lr,pc\n", "{row}.5,{caller:x},{pc:x}\n"),
                                     ("pc;hits\n", "{pc:#x};{row},234\nTotal;1 234\n"),
                                     ("> halt\n", "pc (/32): {pc:#010x}\nR15 = {pc:08X}\n"),
                                     ("", "E000101C = {pc:08X}\n$1 = (void (*)()) {pc:#x} <f>\n"),
                                     ("", "#0  {pc:#x} in f () at a.c:1\nf (n=1) at a.c:2\n=> {pc:#x} <f>:\n")]:
        yield header_line + "".join(
            line_format.format(pc=pc, caller=pc + 5, row=row, count=7 * row % 5)
            for row, pc in enumerate(read_function_addresses(program).values(), 1))
    start = read_function_addresses(program)["outer"]
    for record in (struct.pack("<B4I15sc4H", 0, start, start + 9, 4, 100, b"seconds", b"s", 1, 0, 65535, 3),
                   struct.pack("<B2Q2I15scHB2QI", 0, start, start + 8, 1, 1, b"samples", b"1", 7, 1, start, start, 2)):
        yield struct.pack("<4sI12x", b"gmon", 1) + record


def generate_perf_scripts(program):
    outer, main = (read_function_addresses(program)[name] for name in ("outer", "main"))
    header = "a b  1234/1235 [003] 4.500000:     250000 cpu/cycles/pp: "
    mapping = f"a 1 4.4: PERF_RECORD_MMAP2 1/1: [{BASE:#x}(0x2000) @ 0 <ab>]: r-xp /gone/program\n"
    flat = f"{header} {BASE + outer:16x} outer+0x0 (/gone/program)\n{header} {BASE + main:16x} main ([unknown])\n"
    call_chain = (
        f"{header}\n\tffffffff81000010 read+0x10 ([kernel.kallsyms])\n\t{outer:16x} f<a (*)()>+0x0 (inlined)\n"
        f"\t{outer:16x} outer+0x0 (/gone/program (deleted))\n  a.c:1\n\t{main + 9:16x} main+0x9 (/gone/program)\n"
        f"\t{0x7f00:16x} run+0x4 (/tmp/perf-9.map)\n\nb 9 9.6: PERF_RECORD_LOST lost 3\n")
    entries = (f" {BASE + outer + 4:#x}/{BASE + outer:#x}/P/-/-/3/COND/-  {BASE + main + 9:#x} (/gone/program)/"
               f"{BASE + outer:#x} (/gone/program)/M/-/-/0/  0xffffffff81000010/{BASE + main:#x}/PN/X/A/0 ") * 2
    tasks = ("PERF_RECORD_COMM exec: a:1/1\nPERF_RECORD_MMAP2 -1/0: [0xffffffff81000000(0x9000) @ 0xffffffff81000000 "
             f"<abcd>]: ---p [kernel.kallsyms]_text\n{mapping}PERF_RECORD_FORK(1234:1234):(1:1)\n"
             f"{mapping.replace('1/1', '2/2').replace('<ab>', '08:01 12 7')}PERF_RECORD_EXIT(2:2):(1:1)\n")
    extra_fields = (f"a 1 [001] U 2027-01-09 08:58:31.2 4.5: 9 cpu_atom/event=0xc4,umask=0x20/pp: 0 {outer:16x} outer "
                    f"ABI:2 AX:0x1 4K\n  a.c:1 insn: 55\n|1   x\n\touter:\n\t{outer:016x}\tinsn: 55\n")
    return [
        f"{tasks} {BASE + outer:16x}{entries}\n", tasks + call_chain, extra_fields,
        f"{mapping}\n{BASE + outer:x}\n{BASE + main + 9:x}\n{entries}\n" * 2,
        flat, mapping + flat, call_chain,
        mapping.replace("<ab>", "08:01 12 0") + call_chain, f"{outer:17x} outer\n"]


def generate_llvm_profiles(program):
    yield export_llvm_profile(make_recording(program.parent, program, *make_samples_in(program, "main",
                                                                                       "outer"))).stdout
    yield ("\ufeff[main:1 @ outer]:9:1\r\n# note\n 4.2: 7 a b:3 _Z1fi:4\n 9: inner.__uniq.1:5\n  65535: 5\n"
           "  !Attributes: 2\n")
    yield "outer:9:1\n 1: 4\n 5: middle:5\n  1: 5\n  !CFGChecksum: 7\n !CFGChecksum: 844617033839767\n"


def generate_converted_profiles(path):
    probes = "main:9:1\n 1: 4\n 1.256: 3 outer:3\n 2: outer:5\n  1: 5\n  !CFGChecksum: 7\n !CFGChecksum: 8\n"
    for option in "--compress-all-sections", "--profile-isfs":
        run("llvm-profdata-19", "merge", "--sample", "--extbinary", option, "-", "-o", path, input=probes)
        yield path.read_bytes()


def generate_compiler_profiles(program):
    yield from generate_llvm_profiles(program)
    path = program.with_name("seed")
    export(program.parent, "llvm-binary", "-o", path)
    yield path.read_bytes()
    yield from generate_converted_profiles(path)
    for release in 11, 15, 16:
        export(program.parent, "gcc", "--gcc-version", release, "-o", path)
        yield path.read_bytes()
    next(generate_recordings(program))
    export(program.parent, "pprof", "-o", path)
    yield path.read_bytes()
    yield gzip.decompress(path.read_bytes())
    path.write_text("\nbuild\t-pgo=default.pgo\n")
    run("objcopy", "--add-section", f".go.buildinfo={path}", program, program.with_suffix(".go"))


def generate_probe_sections(program):
    """The size of the descriptors in two bytes, then both sections. clang 14 has absolute addresses."""
    for compiler in "clang-14", "clang-19":
        path = build("inline_levels.c", program.with_name("seed"), "-O2", "-g", "-fpseudo-probe-for-profiling",
                     compiler=compiler)
        run("objcopy", f"--dump-section=.pseudo_probe_desc={path}.1", f"--dump-section=.pseudo_probe={path}.2", path)
        descriptors = path.with_suffix(".1").read_bytes()
        yield len(descriptors).to_bytes(2, "little") + descriptors + path.with_suffix(".2").read_bytes()


def generate_perf_maps(_):
    return ["7f0010 20 first\n0x7f0020 0x100 Lx;::run (int)\r\nffffffffffffff00 ff last\n7f0000 8 unfin"]


def generate_source_files(program):
    next(generate_recordings(program))
    source = (PROGRAMS / "inline_levels.c").read_text()
    for name in "original", "edited":
        (program.parent / name).mkdir()
    (program.parent / "original" / "inline_levels.c").write_text(source)
    return [source, "\ufeff" + source.replace("outer", "renamed").replace("{\n", "{\r\n\r\n")]


def generate_options(_):
    return ["cycles:ppu", "mem:0x401000:rw:u", "r01c4:p", "L1-dcache-load-misses", "1.5", "250ms", "7d", "1999",
            "2025-03-01", "2025-03-01T14:30:15.25+01:00", "20250301T1430Z", "14:30"]


def generate_s3_inputs(_):
    key = make_key(1740787200 * 10**9, 600 * 10**9, 0xabc, 3, 23)
    return [
        f'<?xml version="1.0"?><ListBucketResult xmlns="a"><IsTruncated>true</IsTruncated><Contents><Key>{key}</Key>'
        "<Size>12</Size></Contents><Contents><Key>a+%41&amp;</Key><Size>0</Size></Contents>"
        "<NextContinuationToken>1/=</NextContinuationToken><EncodingType>url</EncodingType></ListBucketResult>",
        "<Error><Code>AuthorizationHeaderMalformed</Code><Region>eu-west-1</Region></Error>",
        key, key.replace("recordings", "rollups"), make_key(1, 10**14, 1),
        "\ufeff# note\r\n[default]\nregion: a\n[profile  'b c']\ns3 =\n  addressing_style = path\n  text\nKey = v\n"]


SEEDS = {
    "address_list": generate_address_lists,
    "binary": generate_binaries,
    "compiler_profile": generate_compiler_profiles,
    "options": generate_options,
    "perf_map": generate_perf_maps,
    "perf_script": generate_perf_scripts,
    "pseudo_probes": generate_probe_sections,
    "recording_body": lambda program: (zlib.decompress(file[HEADER_SIZE:]) for file in generate_recordings(program)),
    "recording_file": generate_recordings,
    "s3": generate_s3_inputs,
    "source_file": generate_source_files,
}


def write_seeds(target, directory):
    """Also builds the program that the target and its seeds refer to."""
    (directory / "seeds").mkdir(parents=True)
    program = build("inline_levels.c", directory / "program", *PROFILING_FLAGS, *COMPACT)
    for number, seed in enumerate(SEEDS[target](program)):
        (directory / "seeds" / str(number)).write_bytes(seed.encode() if isinstance(seed, str) else seed)
