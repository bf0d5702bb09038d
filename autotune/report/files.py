"""Write a run's config, result.json, trials.csv, plots and reports from its stored results."""

import json

from autotune.core.files import replacing, write_text
from autotune.core.finding import Finding, Severity
from autotune.core.progress import Progress
from autotune.report import pages, style
from autotune.report.plots import PLOTS
from autotune.report.table import write_table
from autotune.store.formats import result_json
from autotune.store.run_folder import RunFolder
from autotune.store.trial_store import Stored


def write_files(folder: RunFolder, stored: Stored, progress: Progress) -> None:
    """Write the files in order of importance, in case the disk fills up."""
    result = stored.result
    if not folder.outputs(stored).may_write(folder.config.name):
        message = "this config was edited after the search wrote it, so it was left as it is. The report describes the unedited config. To get the unedited config back, move this file away and run `autotune report`"
        progress.finding(Finding(Severity.WARNING, message, str(folder.config)))
    elif stored.emitted_config is None:
        folder.config.unlink(missing_ok=True)  # It may be left from before the run was resumed.
    else:
        write_text(folder.config, stored.emitted_config)
    write_text(folder.result, json.dumps(result_json(result), indent=1, allow_nan=False) + "\n")
    write_table(result.trials, folder.table)
    write_text(folder.summary, pages.render("report.md", result=result))
    folder.plots.mkdir(exist_ok=True)
    pictures = {}
    for plot in PLOTS:
        path = folder.plots / f"{plot.name}.png"
        if figure := plot.draw(result):
            pictures[plot.name] = style.png(figure)
            with replacing(path) as file:
                file.write(pictures[plot.name])
        else:
            path.unlink(missing_ok=True)  # An earlier report of this run may have drawn this plot.
    write_text(folder.page, pages.run_page(stored, pictures))
