"""Write all of a run's result files from what its storage holds."""

import json

from autotune.core.files import replacing, write_text
from autotune.report import pages, style
from autotune.report.plots import PLOTS
from autotune.report.table import write_table
from autotune.store.formats import result_json
from autotune.store.ledger import Stored
from autotune.store.run_folder import RunFolder


def write_files(folder: RunFolder, stored: Stored) -> None:
    """What matters most comes first, should the disk fill up."""
    result = stored.result
    if stored.emitted_config is None:
        folder.config.unlink(missing_ok=True)  # of an interrupt, before the run was resumed
    else:
        write_text(folder.config, stored.emitted_config)
    write_text(folder.result, json.dumps(result_json(result), indent=1, allow_nan=False) + "\n")
    write_table(result.trials, folder.table)
    write_text(folder.summary, pages.run_summary(stored))
    pictures = {plot.name: style.png(plot.draw(result)) for plot in PLOTS}
    for name, picture in pictures.items():
        with replacing(folder.plots / f"{name}.png") as file:
            file.write(picture)
    write_text(folder.page, pages.run_page(stored, pictures))
