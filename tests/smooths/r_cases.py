"""The models that are compared with R, and their data.

To store R's answers again, run `python tests/smooths/r_cases.py`. It needs `Rscript` on the PATH, with mgcv, glmmTMB,
lme4 and jsonlite. The data come from `RandomState`, whose streams NumPy keeps the same in every version.
"""

import json
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from zlib import crc32

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

import glmcore

ANSWERS = Path(__file__).with_name("r_answers.json")
SCRIPT = Path(__file__).with_name("r_answers.R")
ROWS = 300
PREDICTED_ROWS = 8  # the first ones
LEVELS = 25  # of g
CROSSED_LEVELS = 10  # of h
NESTED_LEVELS = 3  # of k, within each level of g
GROUP_SD = 0.5
TRIALS = 6  # the most, of a binomial row
SHAPE = 3.0  # of the gamma, and the negative binomial's theta
DIGITS = 7
REPEATED = ("poisson", "nb", "tweedie")  # R's weights multiply these log-likelihoods, as frequencies do.


@dataclass(frozen=True)
class Response:
    family: object
    gam: str  # the family, as mgcv spells it
    tmb: str  # and as glmmTMB does
    sample: object  # from the random state, the linear predictor and the weights


def _binomial(link, inverse):
    family = f"binomial('{link}')"
    return Response(glmcore.Binomial(link), family, family, lambda rng, eta, w: rng.binomial(w, inverse(eta - 0.5)) / w)


def _gamma(rng, eta, w):
    return rng.gamma(SHAPE * w, np.exp(eta) / (SHAPE * w))


def _negative_binomial(rng, eta, w):
    return rng.poisson(rng.gamma(SHAPE, np.exp(eta) / SHAPE))


def _tweedie(rng, eta, w):
    """At power 1.5, a Poisson number of exponential amounts."""
    root = np.exp(eta / 2)
    return rng.gamma(rng.poisson(2 * root), root / 2)


RESPONSES = {
    "gaussian": Response("gaussian", "gaussian()", "gaussian()", lambda rng, eta, w: rng.normal(eta, w**-0.5)),
    "poisson": Response("poisson", "poisson()", "poisson()", lambda rng, eta, w: rng.poisson(np.exp(eta))),
    "logit": _binomial("logit", expit),
    "probit": _binomial("probit", ndtr),
    "cloglog": _binomial("cloglog", lambda eta: -np.expm1(-np.exp(eta))),
    "gamma": Response(glmcore.Gamma("log"), "Gamma('log')", "Gamma('log')", _gamma),
    "nb": Response("negative_binomial", "nb()", "nbinom2()", _negative_binomial),
    "tweedie": Response(glmcore.Tweedie(None), "tw()", "tweedie()", _tweedie),
}


@dataclass(frozen=True)
class Case:
    response: str
    terms: str
    method: str = "reml"
    is_weighted: bool = False
    has_offset: bool = False
    seed: int = 0

    @property
    def name(self):
        extras = ["weights"] * self.is_weighted + ["offset"] * self.has_offset
        return ", ".join([self.response, self.terms, self.method, *extras])

    @property
    def peer(self):
        if re.search(r"\b(s|te)\(", self.terms):
            return "gam"
        return "lmer" if self.response == "gaussian" else "glmmTMB"

    def effects(self, data, rng):
        """The sum of the true effects of the terms that the formula has. The columns u and none have no effect."""
        x = data["x"]
        g = data["g"]
        truths = {
            r"(s|te)\(x": np.sin(2 * np.pi * x) * 0.7,
            r"s\(z|te\(x, z": 3 * (data["z"] - 0.5) ** 2,
            r"te\(x, z": np.cos(3 * x) * (data["z"] - 0.5) * 2,
            r"by=f": (data["f"] == "b") * np.cos(5 * x),
            r"by=v": data["v"] * np.cos(4 * data["z"]) * 0.4,
            r"^v": data["v"] * 0.3,
            r"\| g[)/]": rng.normal(0, GROUP_SD, LEVELS)[g],
            r"v \|+ g": rng.normal(0, GROUP_SD, LEVELS)[g] * data["v"] * 0.7,
            r"\| h": rng.normal(0, GROUP_SD, CROSSED_LEVELS)[data["h"]],
            r"g[/:]k": rng.normal(0, GROUP_SD, (LEVELS, NESTED_LEVELS))[g, data["k"]],
        }
        return sum(truth for pattern, truth in truths.items() if re.search(pattern, self.terms))

    def data(self):
        rng = np.random.RandomState(crc32(self.name.encode()) ^ self.seed)
        data = {name: rng.uniform(size=ROWS) for name in ("x", "z", "u")}
        data["v"] = rng.normal(size=ROWS)
        data["f"] = np.array(["a", "b", "c"])[rng.randint(3, size=ROWS)]
        for name, levels in {"g": LEVELS, "h": CROSSED_LEVELS, "k": NESTED_LEVELS, "none": CROSSED_LEVELS}.items():
            data[name] = rng.randint(levels, size=ROWS)
        data["arm"] = data["g"] % 2
        data["w"] = rng.randint(1, TRIALS + 1, ROWS) if self.is_weighted else np.ones(ROWS, int)
        data["o"] = rng.uniform(-0.5, 0.5, ROWS) * self.has_offset
        data["y"] = RESPONSES[self.response].sample(rng, 0.5 + self.effects(data, rng) + data["o"], data["w"])
        return data

    def fit(self, data):
        options = {"offset": "o"} if self.has_offset else {}
        if self.is_weighted:
            options["freq_weights" if self.response in REPEATED else "weights"] = "w"
        return glmcore.glm(f"y ~ {self.terms}", data, RESPONSES[self.response].family, method=self.method, **options)

    def request(self):
        """What the R script needs. mgcv's default basis is another, and it spells random effects as smooths."""
        terms = self.terms
        response = RESPONSES[self.response]
        if self.peer == "gam":
            terms = re.sub(r"\bs\((?![^)]*bs=)([^)]*)\)", r"s(\1, bs='cr')", terms)
            terms = re.sub(r"\(1 \| (\w+)\)", r"s(\1, bs='re')", terms)
            terms = re.sub(r"\(0 \+ v \| g\)", "s(v, g, bs='re')", terms)
        return {
            "name": self.name,
            "peer": self.peer,
            "formula": f"y ~ {terms} + offset(o)",
            "family": response.gam if self.peer == "gam" else response.tmb,
            "method": self.method.upper(),
            "predicted": PREDICTED_ROWS,
            "data": pd.DataFrame(self.data()).to_dict("list"),
        }


BESIDE = "v + s(x) + s(u)"
INTERCEPTS = "v + arm + (1 | g)"
CASES = [
    *(Case(response, BESIDE) for response in RESPONSES),
    *(Case(response, BESIDE, "ml") for response in ("gaussian", "poisson", "probit", "gamma", "nb")),
    *(Case(response, "v + s(x) + s(z)", is_weighted=True, has_offset=True) for response in RESPONSES),
    *(Case(response, "s(x, bs='ps') + s(z, bs='ps', k=7)") for response in ("gaussian", "poisson", "cloglog")),
    *(Case(response, "s(x, bs='cc') + s(u, bs='cc', k=6)") for response in ("gaussian", "logit", "gamma")),
    *(Case(response, "f + s(x, by=f)") for response in ("gaussian", "poisson", "nb")),
    *(Case(response, "s(x) + s(z, by=v)") for response in ("gaussian", "probit", "tweedie")),
    *(Case(response, "v + te(x, z)") for response in ("gaussian", "poisson", "logit", "gamma")),
    *(Case(response, "v + s(x) + (1 | g)") for response in ("gaussian", "poisson", "logit", "gamma", "nb")),
    Case("gaussian", "v + s(x) + (1 | g) + (0 + v | g)", "ml"),
    Case("poisson", "v + s(x) + (1 | g) + (1 | h)", has_offset=True),
    *(Case(response, INTERCEPTS, method) for response in RESPONSES for method in ("ml", "reml")),
    *(Case(response, "v + (v || g)", "ml") for response in ("gaussian", "poisson", "logit", "gamma")),
    *(Case(response, "v + (1 | g/k)", "ml") for response in ("gaussian", "poisson", "nb")),
    *(Case(response, "v + f + (1 | g) + (1 | h)", "ml") for response in ("poisson", "probit", "tweedie")),
    *(Case(response, "v + (1 | g) + (1 | h)") for response in ("gaussian", "gamma")),
    *(Case(response, "v + (1 | none)", "ml") for response in ("gaussian", "poisson", "logit", "gamma", "nb")),
    *(Case(response, "v + (1 | g) + (1 | none)") for response in ("gaussian", "poisson")),
    # glmmTMB's weights are frequencies where there is a dispersion, so those families are left to mgcv.
    *(Case(response, INTERCEPTS, "ml", True, True) for response in ("gaussian", "poisson", "logit", "cloglog", "nb")),
    Case("gaussian", INTERCEPTS, "reml", True, True),
]


def ask_r(cases):
    with tempfile.TemporaryDirectory() as folder:
        requests = Path(folder, "requests.json")
        answers = Path(folder, "answers.json")
        requests.write_text(json.dumps([case.request() for case in cases]))
        subprocess.run(["Rscript", SCRIPT, requests, answers], check=True)
        return json.loads(answers.read_text(), parse_float=lambda text: float(f"{float(text):.{DIGITS}g}"))


if __name__ == "__main__":
    lines = [json.dumps({name: answer}, separators=(",", ":"))[1:-1] for name, answer in ask_r(CASES).items()]
    ANSWERS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
