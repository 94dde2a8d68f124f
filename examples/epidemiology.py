"""Risk ratios in a cohort recruited through clinics, with an occupation so rare that it has no cases."""

import numpy as np
import pandas as pd

import glmcore

# A made-up cohort. Smoking multiplies the risk by 1.6, and clinics differ in both their risk and their smokers.
rng, n, clinics = np.random.default_rng(0), 4_000, 80
clinic = rng.integers(0, clinics, n)
jobs = ["office", "factory", "farm", "diver"]  # the first is the baseline, so make it a common one
cohort = pd.DataFrame({
    "clinic": clinic,
    "smoker": rng.random(n) < rng.beta(1, 2, clinics)[clinic],
    "age": rng.normal(55, 10, n),
    "job": pd.Categorical(rng.choice(jobs, n, p=[0.5, 0.3, 0.197, 0.003]), jobs),
})  # fmt: skip
risk = 0.12 * 1.6 ** cohort["smoker"] * 1.02 ** (cohort["age"] - 55) * rng.lognormal(0, 0.5, clinics)[clinic]
cohort["outcome"] = np.where((rng.random(n) < risk) & (cohort["job"] != "diver"), "ill", "well")

# The log link gives risk ratios. No diver is ill, so a warning says that their ratio is 0. The others are unharmed.
fit = glmcore.glm("outcome ~ smoker + age + job", cohort, glmcore.Binomial(success="ill", link="log"))
clustered = fit.robust(cluster="clinic")
print(clustered.summary(exponentiate=True))
print(f"\nFor ten years of age:\n{glmcore.contrast(clustered, '10 * age', exponentiate=True)}")
print(f"\nAs a difference in risk:\n{glmcore.marginal_effects(clustered, 'smoker')}")

# A ratio of 0 has no standard error, but the likelihood still bounds it. This limit takes no account of the clinics.
profiled = fit.summary(exponentiate=True, method="profile").to_pandas().set_index("term")
divers_at_most = profiled.loc["job[T.diver]", "upper"]
print(f"\nThe divers' risk ratio is below {divers_at_most:.2f}.")

# Firth's penalty gives them a finite odds ratio.
firth = glmcore.glm("outcome == 'ill' ~ smoker + age + job", cohort, "binomial", penalty=glmcore.Firth())
print(f"\n{firth.summary(exponentiate=True)}")
