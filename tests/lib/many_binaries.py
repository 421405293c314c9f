"""Many distinct programs, made without a compiler run for each."""
from support import PROFILING_FLAGS, build

TEMPLATE_ID = bytes(range(0x40, 0x54))


def make_distinct_programs(directory, count):
    """Copies of spin.c that differ in their build IDs. They are named app0, app1 and so on."""
    directory.mkdir()
    template = build("spin.c", directory / "template", *PROFILING_FLAGS, f"-Wl,--build-id=0x{TEMPLATE_ID.hex()}")
    content = template.read_bytes()
    template.unlink()
    for index in range(count):
        path = directory / f"app{index}"
        path.write_bytes(content.replace(TEMPLATE_ID, index.to_bytes(4, "big") + TEMPLATE_ID[4:]))
        path.chmod(0o755)
