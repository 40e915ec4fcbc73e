import click

from synthetic.power_cuts import count_failed_trials


@click.command()
@click.argument("trial_count", default=200)
def main(trial_count: int) -> None:
    """Cut the power, or kill the writer, at random times. Needs root and loop devices."""
    print(f"{trial_count} power cuts: {count_failed_trials(trial_count, True)} with a loss")
    print(f"{trial_count} kills: {count_failed_trials(trial_count, False)} with a loss")
    print(f"20 power cuts without fsync: {count_failed_trials(20, True, fsync=False)} with a loss")


if __name__ == "__main__":
    main()
