"""How well a probe predicts the whole training: each trained config is probed as a search would."""

import json
from pathlib import Path

from scipy.stats import spearmanr

from autotune.core.trial import EXPLOSION_FACTOR
from autotune.pipeline import knobs
from autotune.probe import limits, scoring
from autotune.probe.pool import Pool
from autotune.probe.runner import Recording, Runner
from autotune.search.lab import WARMUP_STEPS
from autotune.worker import messages
from studies.parts import Figures
from studies.tuning.arms import ARMS, PROBE_STEPS
from studies.tuning.bench import Bench


def probe(bench: Bench, config: Path, folder: Path) -> Figures:
    """On the half that searches see, and on a seed that none of them used."""
    candidate, detections = knobs.candidate_of(bench.read(config)), folder / "detections.npz"
    job = messages.Probe(
        config_path=str(config),
        seed=100,
        learning_rate=candidate.learning_rate,
        epsilon=candidate.epsilon,
        decay=candidate.decay,
        warmup_steps=WARMUP_STEPS,
        until_step=PROBE_STEPS * bench.config.get(knobs.BATCH_SIZE) // candidate.batch_size,
        max_train_seconds=float("inf"),
        explosion_factor=EXPLOSION_FACTOR,
        detections_path=str(detections),
        max_held_out_images=2000,
    )
    recording = Recording(candidate.batch_size)
    with Pool(bench.trainer.launch, limits.resolve(limits.Request()), folder) as pool:
        Runner(pool).run("probe", job, recording)
    ap = scoring.match(detections).average_precision()[0] if recording.measurement().ok else 0.0
    return {"candidate": str(candidate), "ap": ap}


def correlation(out: Path) -> Figures:
    """Over the distinct candidates. One that was trained several times counts by its means."""
    pairs: dict[str, list[tuple[float, float]]] = {}
    for arm in ARMS:
        for probed in sorted(out.glob(f"probe-{arm}-*.json")):
            trained = out / probed.name.replace("probe-", "train-", 1)
            if trained.exists():
                early, final = (json.loads(path.read_text()) for path in (probed, trained))
                pairs.setdefault(early["candidate"], []).append((early["ap"], final["ap"]))
    means = {
        candidate: [round(sum(aps) / len(own), 3) for aps in zip(*own, strict=True)]
        for candidate, own in pairs.items()
    }
    enough = len(means) > 2
    rho = round(float(spearmanr(*zip(*means.values(), strict=True))[0]), 2) if enough else None
    return {"spearman": rho, "probe and final AP": means}
