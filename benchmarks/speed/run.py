"""Unstick beside its peers, in turns, on the same weights, prompts and threads.

python benchmarks/speed/run.py [PART...] [--scale 0.1]
"""

import argparse


def main():
    # Each runner's process starts by importing this file, and a peer's must not carry Unstick.
    import growth
    import labelling
    import study_steps
    import whole_jobs
    import writing

    parts = {
        "t5": labelling.flan_t5,
        "smollm2": labelling.smollm2,
        "smollm3": labelling.smollm3,
        "quality": labelling.quality,
        "writing": writing.proposals,
        "dspy": whole_jobs.against_dspy,
        "repeat": whole_jobs.repeat,
        "help": whole_jobs.help_and_errors,
        "growth": growth.tenfold,
        "steps": study_steps.steps,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"Default: all of {', '.join(parts)}.")
    parser.add_argument("--scale", type=float, default=1.0, help="a share of the usual sizes")
    arguments = parser.parse_args()
    for part in [parts[name] for name in arguments.parts or parts]:
        print(f"\n## {part.__doc__}\n", flush=True)
        part(arguments.scale)


if __name__ == "__main__":
    main()
