"""`check` without arguments: whether the host can record."""
import json
import re

import pytest

from support import PROFILER, run


def test_check_reports_event_when_host_can_record(machine):
    findings = machine.run_shell(f"{PROFILER} check").stdout
    assert re.search(r"^ok +event +(branches|cpu-clock) gave [1-9]\d* samples", findings, re.M)
    assert re.search(r"^ok +stacks.*\nok +traces", findings, re.M) and "FIX" not in findings


@pytest.mark.parametrize("wrapper,topic,hint", [
    ("setpriv --bounding-set=-all --inh-caps=-all", "privileges",
     "CAP_BPF and CAP_PERFMON; run bpfsampleprof with sudo"),
    ("unshare --user --map-root-user", "sampling", "CAP_PERFMON")])
def test_check_reports_missing_privileges_with_hint(wrapper, topic, hint):
    result = run(*wrapper.split(), PROFILER, "check", status=1)
    assert re.search(f"^FIX +{topic} .*{hint}", result.stdout, re.M)
    document = json.loads(run(*wrapper.split(), PROFILER, "check", "--json", status=1).stdout)
    assert document["passed"] is False
    assert [finding["topic"] for finding in document["findings"] if finding["severity"] == "fix"] == [topic]
