"""Several large factors, against fereg and R's fixest. Each library reports its own deviance."""

import shutil
from functools import partial
from types import SimpleNamespace

import glmcore
from bench import ours, panels
from bench.panels import Panel
from bench.peers.frames import fereg_call
from bench.peers.r import run_r
from bench.timing import Call, Contender, decades
from bench.workloads import Race


def _ours(as_terms: bool, panel: Panel) -> Call:
    dummies = " + ".join(f"C({name})" for name in panel.absorbed)
    formula = f"{panel.formula.partition('|')[0]} + {dummies}" if as_terms else panel.formula

    def run() -> glmcore.Fit:
        fit = glmcore.glm(formula, panel.frame, panel.family)
        return ours.with_errors(fit.robust(cluster=panel.cluster, small_sample="fixest") if panel.cluster else fit)

    return Call(run, lambda fit: fit.deviance)


def _fereg(panel: Panel, tol: float) -> Call:
    return fereg_call(panel.formula.replace(":", "^"), panel.frame, panel.family, tol, cluster=panel.cluster)


def _fixest(panel: Panel, tol: float) -> Call:
    others = panel.frame.drop(columns="y")
    setup = f"""suppressMessages(library(fixest)); setFixest_notes(FALSE)
names(data)[-1] <- c({", ".join(map(repr, others))})
for (name in setdiff(names(data), c("y", "x0", "x1", "x2"))) data[[name]] <- as.integer(data[[name]])"""
    vcov = f"~{panel.cluster}" if panel.cluster else '"iid"'
    given = f"{panel.formula.replace(':', '^')}, data, vcov = {vcov}, nthreads = 2, fixef.tol = {min(100 * tol, 0.1)}"
    timed = f'deviance(feglm({given}, family = "{panel.family}", glm.tol = {tol}))'
    timed = f"feols({given})$ssr" if panel.family == "gaussian" else timed
    table = SimpleNamespace(y=panel.frame["y"], X=others.to_numpy(float))
    return Call(partial(run_r, table, setup, timed), lambda deviance: float(deviance[0]))


_PEERS = [
    Contender("fereg", "fereg", _fereg, decades(-1, -9)),
    Contender(
        "fixest", "subprocess", _fixest, decades(-3, -9), lambda _: bool(shutil.which("Rscript")), threaded=False
    ),
]
_ABSORBING = ours.contender(partial(_ours, False))
_race = partial(Race, peers=_PEERS, has_limit=False)

WORKLOADS = [
    _race("workers, firms and years, Poisson", partial(panels.workers, "poisson", 110_000), _ABSORBING, target=3),
    _race("the same, logistic", partial(panels.workers, "binomial", 110_000), _ABSORBING, target=3),
    _race("the same, Gaussian", partial(panels.workers, "gaussian", 110_000), _ABSORBING, target=1),
    _race(
        "Poisson, clustered by firm", partial(panels.workers, "poisson", 110_000, cluster="firm"), _ABSORBING, target=1
    ),
    _race(
        "Poisson, moves between neighbours",
        partial(panels.workers, "poisson", 110_000, is_local=True),
        _ABSORBING,
        target=2,
    ),
    _race("gravity, 170 countries and 30 years", partial(panels.gravity, 170, 30), _ABSORBING, target=3),
    _race(
        "100,000 levels, many all zero, as C()",
        partial(panels.rare_counts, 1_000_000),
        ours.contender(partial(_ours, True)),
        target=4,
    ),
    _race("two million workers, Poisson", partial(panels.workers, "poisson", 2_200_000), _ABSORBING, target=3),
]
