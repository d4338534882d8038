"""Check that no AVX code won at link time for a function that any x86-64 processor may run.

An inline function that is compiled for several instruction sets keeps one copy. A copy with AVX in
it is harmless only if its name carries the set, or if nothing but such code refers to it.
"""

import re
import subprocess
import sys


def output(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


library = sys.argv[1]
pieces = re.split(r"\n[0-9a-f]+ <(.+)>:\n", output("objdump", "-d", "--no-show-raw-insn", library))
bodies = list(zip(pieces[1::2], pieces[2::2], strict=True))
wide = {name for name, body in bodies if re.search(r":\tv[a-z]", body)}
named = {name for name, _ in bodies if re.search("4avx2|6avx512", name)}
assert wide & named, f"{library} is stripped, or has no AVX kernels."

shared = wide - named
reached = set(output("nm", "--dynamic", "--defined-only", "--format=just-symbols", library).split())
reached |= {name for name in shared if name.startswith("_GLOBAL__")}
for name, body in bodies:
    if name not in named | shared:
        reached.update(re.findall(r"<([^>+@]+)", body))
if faults := sorted(shared & reached):
    sys.exit("Baseline code can reach AVX instructions in:\n" + "\n".join(faults))
print(f"{len(wide):,} functions use AVX, and baseline code reaches them only by dispatch.")
