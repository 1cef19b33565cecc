"""Prints the tables of docs/speed.md, with details on stderr.

python -m benchmarks.speed [PART...]
"""

import platform
import sys
from importlib import import_module

import torch

from benchmarks.speed.table import HEADER, data_folder
from benchmarks.speed.timing import BF16, DEVICE, peak_flops

COMPARISONS = ["ddpm", "directions", "stackgan", "ogan", "m2dm", "equal_kid", "equal_frechet"]
OWN_TABLES = ["overhead", "features"]
DATA = {"equal_kid": "cifar10", "equal_frechet": "fashion_mnist"}


def main(parts):
    if unknown := set(parts) - {*COMPARISONS, *OWN_TABLES}:
        sys.exit(f"There is no {', '.join(unknown)}. Choose from: {' '.join(COMPARISONS + OWN_TABLES)}")
    for part in DATA.keys() & set(parts):
        data_folder(DATA[part])
    name = torch.cuda.get_device_name() if DEVICE.type == "cuda" else torch.cpu.get_capabilities().get("cpu_name")
    print(f"{name}, {torch.get_num_threads()} threads, torch {torch.__version__}, Python {platform.python_version()}")
    peak = peak_flops()
    print(f"The peak in {'bf16' if BF16 else 'fp32'} is {peak / 1e9:,.0f} GFLOP/s.", flush=True)
    for part in (part for part in parts if part in OWN_TABLES):
        import_module(f"benchmarks.speed.{part}").print_table()
    for number, part in enumerate(part for part in parts if part in COMPARISONS):
        print(f"\n{HEADER}\n" if number == 0 else "", end="")
        for line in import_module(f"benchmarks.speed.{part}").lines():
            print(line.row(peak), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or OWN_TABLES + COMPARISONS)
