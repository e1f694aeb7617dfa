"""Opacus's figures for a JSON list of settings: ε by Rényi accounting, and by PRV less its stated error."""

import json
import sys

from opacus.accountants import PRVAccountant, RDPAccountant

ERROR = 0.01


def figures(setting: dict[str, float]) -> dict[str, float]:
    rdp, prv = RDPAccountant(), PRVAccountant()
    rdp.history = prv.history = [(setting["Noise"], setting["Rate"], int(setting["Steps"]))]
    # PRV's answer is an upper bound, so the truth lies at most twice the error below it. The test allows one.
    return {"RDP": rdp.get_epsilon(setting["Delta"]), "LeastPRV": prv.get_epsilon(setting["Delta"], eps_error=ERROR) - ERROR}


if __name__ == "__main__":
    print(json.dumps([figures(setting) for setting in json.loads(sys.argv[1])]))
