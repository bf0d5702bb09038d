"""`autotune report`."""

from pathlib import Path

from autotune.cli.common import print_result
from autotune.cli.exit_codes import ExitCode
from autotune.cli.search import run_lines
from autotune.store.formats import result_json
from autotune.store.run_folder import RunFolder
from autotune.study import reporting, settings


def run(run_dir: Path, storage: str | None, as_json: bool) -> ExitCode:
    folder, given = RunFolder(run_dir), settings.checked({"storage": storage})
    result = reporting.rebuild(folder, settings.read(given, "storage"))
    print_result(as_json, result_json(result), run_lines(result, folder))
    return ExitCode.DONE
