"""The example that shows how to add a gate."""

import re
import textwrap

import pytest
from factory import edit, organizations

import bmfkit
from bmfkit.quality import gate as gate_module
from bmfkit.quality.evaluate import Policy, run_gates
from bmfkit.quality.gate import GateInput
from bmfkit.workspace.scope import Scope


@pytest.mark.slow
def test_the_example_in_the_docstring_is_a_working_gate():
    example = re.search(r"^ +@gate.*?\n\n", gate_module.__doc__, re.M | re.S)[0]
    namespace = dict(vars(gate_module))
    exec(textwrap.dedent(example), namespace)

    report = bmfkit.validate(edit(organizations(40), range(40), NTEE_CD=None))
    measured = GateInput(report.reading, report.pre_validation, Scope(national=False, areas=["WY"]))
    (check,) = run_gates([namespace["missing_ntee_codes"]], measured, Policy()).checks
    assert check.status == "warned"
    assert str(check).startswith("missing_ntee_codes warned: 40 rows have no NTEE code; expected at most 50%.")
