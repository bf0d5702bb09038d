"""Build environments like those that users train in, and run the Object Detection API's scripts."""

import re
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

_COMMON = "tf-slim==1.1.0 pycocotools pillow<10 scipy pandas matplotlib contextlib2"
# A third party's package of the Object Detection API, with protos that suit protobuf 3.19.
_LIBRARY = "object-detection-by-ovi"
_SCRIPT_STEPS = 100
_MAX_SCRIPT_SECONDS = 900


@dataclass(frozen=True)
class Environment:
    """A virtual environment and its training script. `logged_step` is a regex for the script's log."""

    python_version: str
    packages: str
    without_dependencies: str
    script: str
    arguments: str
    logged_step: str

    def build(self, parent: Path) -> Path:
        """Build the environment if needed, and return its interpreter. `python3.x` must be on PATH."""
        folder = parent / f"python{self.python_version}"
        python = folder / "bin/python"
        if not (folder / "built").exists():
            base = shutil.which(folder.name)
            if base is None:
                raise SystemExit(f"this part needs {folder.name} on PATH")
            subprocess.run([base, "-m", "venv", "--clear", folder], check=True)
            install = [str(python), "-m", "pip", "install", "--quiet", "--compile"]
            for words in (
                "--upgrade pip wheel",
                f"{self.packages} {_COMMON}",
                f"--no-deps {self.without_dependencies}",
            ):
                subprocess.run([*install, *words.split()], check=True, stdout=sys.stderr)
            (folder / "built").touch()
        return python

    def steps_by_own_script(self, python: Path, config: Path, folder: Path) -> int:
        """Train with the script alone, until it logs `_SCRIPT_STEPS`. Return the last logged step."""
        arguments = self.arguments.format(steps=_SCRIPT_STEPS).split()
        command = [str(python), "-m", self.script, f"--pipeline_config_path={config}", *arguments]
        log, ends = folder / "script.log", time.monotonic() + _MAX_SCRIPT_SECONDS

        def steps() -> int:
            return max(map(int, re.findall(self.logged_step, log.read_text())), default=0)

        with (
            log.open("w") as file,
            subprocess.Popen(
                [*command, str(folder / "script-model")], stdout=file, stderr=file
            ) as script,
        ):
            while script.poll() is None and steps() < _SCRIPT_STEPS and time.monotonic() < ends:
                time.sleep(1)
            script.kill()
        return steps()


TF_2_10 = Environment(
    "3.10",
    "tensorflow-cpu==2.10.1 numpy<1.24 gin-config pyyaml tensorflow-addons==0.20.0 "
    "tensorflow-io==0.27.0 lvis opencv-python<4.9",
    f"{_LIBRARY} tf-models-official==2.10.1",
    "object_detection.model_main_tf2",
    "--num_train_steps={steps} --model_dir",
    r"Step (\d+) per-step",
)
TF_1_15 = Environment(
    "3.7",
    "tensorflow==1.15.5 protobuf<3.20",
    _LIBRARY,
    "object_detection.legacy.train",
    "--train_dir",
    r"global step (\d+): loss",
)
