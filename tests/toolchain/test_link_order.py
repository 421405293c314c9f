"""Ordering files, as each linker takes them."""
import pytest

from code_layout import HOT_FUNCTIONS, SOURCE, measure_hot_span
from inference import make_exact_recording
from support import build, read_function_addresses, run
from synthetic_recordings import export, make_recording, make_samples_in

FLAGS = ["-O2", "-ffunction-sections"]
ORDERS = [("symbol-order", "lld", "--symbol-ordering-file"), ("call-graph-order", "lld", "--call-graph-ordering-file"),
          ("section-order", "gold", "--section-ordering-file"), ("ld-script", "bfd", "--script"),
          ("ld-script", "lld", "--script")]


@pytest.fixture(scope="module", params=["clang-19", "gcc"])
def profiled_objects(request, tmp_path_factory):
    """A compiler, its objects without debug information, and a recording of exact execution counts."""
    directory = tmp_path_factory.mktemp("order")
    objects = [build(SOURCE, directory / f"{index}.o", *FLAGS, "-c", *flags, compiler=request.param)
               for index, flags in enumerate([[], ["-DSECOND"]])]
    run(request.param, *objects, "-o", directory / "app")
    make_exact_recording(directory / "app", directory, "^[a-z]", 2560)
    assert measure_hot_span(directory / "app") > 8000
    return request.param, objects, directory / "out"


def link(compiler, objects, directory, order, output):
    kind, linker, option = order
    export(directory, kind, "--binary", "app", "-o", output.with_suffix(".order"))
    run(compiler, *objects, f"-fuse-ld={linker}", f"-Wl,--fatal-warnings,{option}={output}.order", "-o", output)
    return output


@pytest.mark.parametrize("order", ORDERS, ids=lambda order: "-".join(order[:2]))
def test_link_order_groups_executed_functions(profiled_objects, tmp_path, order):
    binary = link(*profiled_objects, order, tmp_path / "app")
    executed = [
        address for name, address in read_function_addresses(binary).items()
        if name in {*HOT_FUNCTIONS, "main", "accumulate"}]
    assert max(executed) - min(executed) < 2000
    assert run(binary, 1000).stdout == run(profiled_objects[2].parent / "app", 1000).stdout


def test_symbol_order_puts_callee_after_caller(profiled_objects):
    names = export(profiled_objects[2], "symbol-order", "--binary", "app", "-o", "-").stdout.split()
    assert names[names.index("often") + 1] == "accumulate"
    assert len(set(names)) == len(names) and not any(name.startswith("idle") for name in names)


@pytest.mark.parametrize("order", ORDERS[2:4], ids=lambda order: order[1])
def test_link_order_moves_section_named_after_alias(tmp_path, order):
    (tmp_path / "app.c").write_text("""int main(void) { return 0; }
        static int hot_body(int x) { return x * 3; }
        int hot(int) __attribute__((alias("hot_body")));""")
    objects = [build(tmp_path / "app.c", tmp_path / "app.o", "-O0", "-ffunction-sections", "-c", compiler="gcc")]
    run("gcc", *objects, "-o", tmp_path / "app")
    out = make_recording(tmp_path / "out", tmp_path / "app", *make_samples_in(tmp_path / "app", "hot", "hot_body"))
    before, after = map(read_function_addresses, (tmp_path / "app", link("gcc", objects, out, order, tmp_path / "new")))
    first = order[1] == "bfd"  # gold puts what is ordered last.
    assert before["hot"] > before["main"] and ".text.hot_body" in (tmp_path / "new.order").read_text()
    assert (after["hot"] < after["main"]) == first


@pytest.mark.parametrize("order", ORDERS[:4], ids=lambda order: order[0])
def test_link_order_excludes_cold_parts_and_unsafe_names(tmp_path, order):
    source = tmp_path / "parts.c"
    source.write_text(r"""volatile int sink;
        __attribute__((cold, noinline)) void complain(void) { sink = 2; }
        __attribute__((noinline)) void work(int bad) {
            if (bad) { complain(); __asm__ volatile(".rept 5000\n nop\n .endr"); }
            sink = 1;
        }
        __attribute__((noinline)) void odd(void) { sink = 3; }
        int main(int argc, char **argv) { work(argc > 5); odd(); }""")
    object_file = build(source, tmp_path / "parts.o", *FLAGS, "-c", compiler="gcc")
    run("objcopy", "--redefine-sym", "odd=odd) } INPUT(missing.o)", object_file)
    run("gcc", object_file, "-o", tmp_path / "app")
    samples = make_samples_in(tmp_path / "app", "main", "work", "odd) } INPUT(missing.o)")
    directory = make_recording(tmp_path / "out", tmp_path / "app", *samples)
    addresses = read_function_addresses(link("gcc", [object_file], directory, order, tmp_path / "ordered"))
    assert abs(addresses["work"] - addresses["main"]) < 200 and "work.cold" in addresses
    assert "INPUT" not in (tmp_path / "ordered.order").read_text()
