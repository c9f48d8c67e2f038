"""Whether torch can use this machine's GPU and, if it cannot, what to do about it."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass

import torch

OLDEST_DRIVERS = {12: 525, 13: 580}  # by CUDA's major version, from NVIDIA's release notes
INSTALL_OLDER_BUILD = (
    "Install torch's CUDA 12.6 build, which runs on drivers from 525 and on cards from Maxwell to Hopper: "
    "pip install --force-reinstall torch torchvision --index-url https://download.pytorch.org/whl/cu126"
)


@dataclass(frozen=True)
class Card:
    """A GPU as NVIDIA's driver lists it."""

    name: str
    driver: str
    capability: str  # such as "7.5"


def is_usable() -> bool:
    """Return whether CUDA is available and this build of torch has kernels for the card."""
    if not torch.cuda.is_available():
        return False
    # torch calls CUDA available on a card that is too old for it, and then fails at the first kernel.
    is_recent = torch.cuda.is_bf16_supported(including_emulation=False)
    return is_recent or torch.cuda.get_device_capability() >= _oldest_capability()


def _oldest_capability() -> tuple[int, int]:
    """Return the lowest compute capability that this build of torch was compiled for."""
    compiled_for = re.findall(r"sm_(\d+)", torch._C._cuda_getArchFlags() or "")
    return divmod(min(map(int, compiled_for), default=0), 10)


def listed_cards() -> list[Card]:
    """Return the cards that `nvidia-smi` lists, whether or not torch can use them."""
    # Drivers before 510 cannot be asked for the compute capability.
    rows = _query_driver("name,driver_version,compute_cap") or [
        [*row, "unknown"] for row in _query_driver("name,driver_version")
    ]
    return [Card(*row) for row in rows]


def _query_driver(fields: str) -> list[list[str]]:
    if not shutil.which("nvidia-smi"):
        return []
    command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
    answer = subprocess.run(command, capture_output=True, text=True, check=False)
    rows = [line.split(", ") for line in answer.stdout.splitlines()]
    return [row for row in rows if len(row) == len(fields.split(","))] if answer.returncode == 0 else []


def fault() -> str | None:
    """Return why torch cannot use a GPU that is there, and the cure.

    It is None if torch can use the GPU, if the machine has none, or if CUDA_VISIBLE_DEVICES hides them on purpose.
    """
    assigned = os.environ.get("CUDA_VISIBLE_DEVICES")
    if assigned in ("", "-1") or is_usable():
        return None
    if not (cards := listed_cards()):
        if assigned is None:
            return None
        return (
            f"CUDA_VISIBLE_DEVICES names the GPU {assigned}, but neither torch nor nvidia-smi finds one. "
            "Check NVIDIA's driver, and that the job or container was given a GPU."
        )
    card = cards[0]
    problem = f"torch {torch.__version__} cannot use the {card.name}"
    if torch.version.cuda is None:
        return f"{problem}, because it was built without CUDA. {INSTALL_OLDER_BUILD}"
    if card.capability[0].isdigit() and float(card.capability) < float("{}.{}".format(*_oldest_capability())):
        return f"{problem}, whose compute capability {card.capability} is too old for it. {INSTALL_OLDER_BUILD}"
    needed = OLDEST_DRIVERS.get(int(torch.version.cuda.partition(".")[0]), 0)
    if int(card.driver.partition(".")[0]) < needed:
        return (
            f"{problem}: CUDA {torch.version.cuda} needs driver {needed} or newer, and this one is {card.driver}. "
            f"Update the driver, or keep it and change torch. {INSTALL_OLDER_BUILD}"
        )
    return f"{problem}. Check CUDA_VISIBLE_DEVICES. `python -c 'import torch; torch.cuda.init()'` prints CUDA's reason."


def free_memory(device: torch.device) -> int:
    """Return the bytes that this process could still allocate on the card, or 0 if the driver does not tell."""
    torch.cuda.empty_cache()
    try:
        return torch.cuda.mem_get_info(device)[0]
    except RuntimeError:
        return 0
