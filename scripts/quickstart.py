"""Set everything up and open the quickstart in JupyterLab, which gets any other arguments."""

import argparse
import os

from environment import prepare, run

NOTEBOOK = "notebooks/quickstart.ipynb"


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--headless", action="store_true", help="run it here and print the answers")
    options, for_jupyter = parser.parse_known_args()
    if options.headless and for_jupyter:
        parser.error(f"--headless starts no JupyterLab to take {for_jupyter[0]}")
    prepare("local,files", "notebooks")
    if options.headless:
        run("scripts/run_notebook.py", NOTEBOOK)
    as_root = ["--allow-root"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    # As the default page, it also opens from the address that JupyterLab prints.
    run("-m", "jupyterlab", f"--LabApp.default_url=/lab/tree/{NOTEBOOK}", *as_root, *for_jupyter)


if __name__ == "__main__":
    main()
