"""pprof, callgrind and gmon exports of live recordings."""
from export_readers import read_callgrind_costs, read_gprof_costs, read_pprof_costs
from reports import record_leaf_calls
from support import PROFILING_FLAGS, build, read_summary, record
from synthetic_recordings import export


def test_callgrind_cost_of_recursion_does_not_exceed_total(tmp_path):
    program = build("fibonacci.c", tmp_path / "fibonacci", *PROFILING_FLAGS, "-no-pie")
    costs = read_callgrind_costs(record_leaf_calls(tmp_path / "out", program, "-g"), "--inclusive=yes")
    assert costs["fibonacci"] == costs["main"] == 987 == max(costs.values())


def test_exports_of_live_recording_preserve_total_and_call_ratio(tmp_path):
    app = build("inline_levels.c", tmp_path / "app")
    out = tmp_path / "out"
    record(out, "-g", "-e", "cpu-clock", "--", app, 150000)
    total = read_summary(out)["samples"]["counted"]
    assert sum(own for own, _ in read_pprof_costs(out, "-nodefraction=0").values()) == total
    assert sum(read_callgrind_costs(out).values()) == total
    export(out, "gmon")
    calls = {name: count for name, (_, count) in read_gprof_costs(app, out)[1].items()}
    assert 0.3 < calls["outer"] / calls["unrolled"] < 3
