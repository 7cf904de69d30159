"""`kernelsweep why` where there are no counters: on the host, and for builds that never ran."""

import pytest

from kernelsweep.backends.nvidia.cuobjdump import read_listings
from kernelsweep.errors import UnusableOutput
from projects import DATA

LISTING = DATA / "cuobjdump_loops.txt"


def test_a_listing_has_no_addresses_encodings_or_padding():
    listings = read_listings(LISTING.read_text())
    assert [*listings] == [("_Z5scalePf", "sm_90a"), ("_Z3addPf", "sm_90a")]
    first, *_, last = lines = listings["_Z3addPf", "sm_90a"].splitlines()
    assert (first, last, len(lines)) == ("LDC R1, c[0x0][0x28]", "EXIT", 11)


@pytest.mark.parametrize("text", ["", "Fatbin ptx code:\narch = sm_90\n", "\tcode for sm_90\n\t\tFunction : f\n"])
def test_a_listing_without_instructions_is_an_error(text):
    with pytest.raises(UnusableOutput, match="lists no machine code"):
        read_listings(text)


@pytest.mark.nvcc
def test_it_takes_machine_code_from_the_builds_and_says_what_the_host_cannot_tell(project):
    project.add_program("loops.cu")
    for tool in ("cuobjdump", "nvdisasm"):
        project.write(f"tools/{tool}", f'#!/bin/sh\ncat "${{LISTING:-{LISTING}}}"\n', executable=True)
    project.env["PATH"] = f"{project.root}/tools:{project.env['PATH']}"
    project.configure("""
        gpus: {h100: {arch: sm_90}}
        kernels:
          loops: {sources: loops.cu, build: "nvcc -cubin -arch=sm_90a {sources} -o {out}", run: "{out} {mode}"}
          host: {device: cpu, run: "echo {cause} us", timing: {pattern: "(?P<value>[0-9]+) (?P<unit>us)"}}
        experiments:
          built: {matrix: {kernel: loops, mode: [old, new]}, compare: {baseline: {mode: old}}}
          timed: {matrix: {kernel: host, cause: [30, 10]}, compare: {baseline: {cause: 30}}}
    """)
    project.run()
    row = project.row(cause=10)
    unknown = "No counters are collected on the host, so the cause is unknown."
    assert row["why"] == f"cause=10 is 3.00x faster than cause=30 (10 us against 30 us). {unknown}"
    assert (row["kernelsweep_cause"], project.row(cause=30)["why"]) == (None, None)
    assert [each["why"] for each in project.table("comparisons") if each["why"]] == [row["why"]]

    project.kernelsweep("why")
    for words in ("mode=new: skipped", "The machine code is identical", "all that the builds compiled", unknown):
        assert words in project.output
    project.env["LISTING"] = "/dev/null"
    project.kernelsweep("why", "mode=new")
    assert ("lists no machine code" in project.output, "identical" in project.output) == (True, False)
