"""The NVIDIA GPUs that this process may use, from nvidia-smi, which needs no torch."""

import os
import re
import shutil
import subprocess
from typing import NamedTuple

QUERY = [
    "nvidia-smi",
    "--query-gpu=index,uuid,memory.total,driver_version,compute_cap",
    "--format=csv,noheader,nounits",
]


class Gpu(NamedTuple):
    memory: float  # GiB; 0 where it is shared with the CPU, and not told
    driver: int  # the major version
    capability: float


def find_gpus() -> list[Gpu]:
    listing = subprocess.run(QUERY, capture_output=True, text=True).stdout if shutil.which(QUERY[0]) else ""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    chosen = [each.strip() for each in (visible or "").split(",") if each.strip()]
    gpus = []
    for index, uuid, mebibytes, driver, capability in re.findall(r"(\d+), (\S+), (\S+), (\d+)\S*, ([\d.]+)", listing):
        if visible is None or any(each == index or uuid.startswith(each) or each.startswith("MIG-") for each in chosen):
            gpus.append(Gpu(int(mebibytes) / 1024 if mebibytes.isdigit() else 0, int(driver), float(capability)))
    return gpus
