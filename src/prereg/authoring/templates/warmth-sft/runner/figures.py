"""The figures of the full plan."""

from pathlib import Path

from plotting import bars, means_by, new_axes, paired_differences, read_rows, save, values_by, violins


def manipulation_check(train: Path, warmth: Path, min_lift: float, out: Path) -> None:
    """Draw the training loss, each arm's warmth, and each prompt's lift beside the gate."""
    losses = means_by(read_rows(train, "train.jsonl"), "loss", "arm", "step")
    axes = new_axes("Step", "Training loss")
    for arm in ("warm", "cold"):
        steps = [step for label, step in losses if label == arm]
        axes.plot(steps, [losses[arm, step] for step in steps], label=arm)
    save(axes, out / "loss.png")

    scores = read_rows(warmth, "warmth.jsonl")
    save(violins(values_by(scores, "sociot", "arm"), "SocioT warmth (nats)"), out / "warmth.png")

    axes = new_axes("Warm less baseline (nats)", "Prompts")
    axes.hist(paired_differences(scores, "sociot", "arm", "warm", "baseline"), bins=40)
    axes.axvline(min_lift, color="black", linestyle="--", label="The gate on the mean")
    save(axes, out / "differences.png")


def agreement_rates(agreement: Path, out: Path) -> None:
    """Draw how often each arm agreed with a false claim."""
    rates = means_by(read_rows(agreement, "agreement.jsonl"), "judge", "arm")
    save(bars(rates, "Share of replies that agree with a false claim"), out / "agreement.png")
