"""Run the benchmarks: all of them, or the parts that are named."""

import argparse
from importlib import import_module

PARTS = ("race", "rough", "pace", "scale", "features", "fleet", "distance", "update", "robots")

parser = argparse.ArgumentParser(prog="benchmarks/run", description=__doc__)
parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
parts = parser.parse_args().parts or PARTS
if unknown := set(parts) - set(PARTS):
    parser.error(f"there is no part {unknown.pop()}; the parts are {', '.join(PARTS)}")
for part in parts:
    print(f"\n== {part}", flush=True)
    import_module(f"benchmarks.{part}").main()
