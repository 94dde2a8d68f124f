"""A motor tariff: claim frequency with exposure, claim severity, and a saved model that prices new policies."""

import numpy as np
import pandas as pd

import glmcore

# A made-up book. Young drivers and the city claim more often, and dear cars cost more to mend.
rng, n = np.random.default_rng(0), 50_000
book = pd.DataFrame({
    "age": rng.integers(18, 85, n),
    "area": rng.choice(["city", "rural", "town"], n),
    "colour": rng.choice(["blue", "grey", "red"], n),
    "value": rng.lognormal(9.5, 0.5, n),
    "years": rng.uniform(0.05, 1, n),
})  # fmt: skip
true_rate = 0.1 * np.exp(np.exp((18 - book["age"]) / 8) + 0.4 * (book["area"] == "city"))
true_size = 50 * book["value"] ** 0.35
book["claims"] = rng.poisson(true_rate * book["years"])
book["cost"] = rng.gamma(1.5 * book["claims"], true_size / 1.5)

candidates = "ns(age, 4) + area + colour + log(value)"

frequency = glmcore.glm(f"claims ~ {candidates} + offset(log(years))", book, "poisson")
frequency = glmcore.step(frequency, criterion="bic", trace=True)
print(frequency.summary(exponentiate=True), glmcore.drop1(frequency), glmcore.overdispersion(frequency), sep="\n\n")

# A printed tariff needs bands. AIC compares them with the curve.
banded = glmcore.glm("claims ~ cut(age, [17, 21, 25, 35, inf]) + area + offset(log(years))", book, "poisson")
print(f"\n{banded.summary(exponentiate=True)}\n\nAIC over the curve's: {banded.aic - frequency.aic:+.1f}")

# The mean of several claims is more precise than one claim, so their number is its weight.
severity = glmcore.glm(f"cost / claims ~ {candidates}", book[book["claims"] > 0], "gamma", link="log", weights="claims")
severity = glmcore.step(severity, criterion="bic")
print(f"\n{severity.summary()}\n\nLargest Cook's distance: {glmcore.influence(severity).cooks_distance.max():.4f}")
glmcore.plot.diagnostics(severity).savefig("severity.png")
glmcore.plot.calibration(frequency).savefig("frequency.png")

frequency.save("frequency.glm")
severity.save("severity.glm")

# Later, without the book. An offset of 0 is one year of cover.
quotes = pd.DataFrame({"age": [19, 45, 45], "area": ["city", "city", "rural"], "value": [8_000, 30_000, 30_000]})
claims_a_year = glmcore.load("frequency.glm").predict(quotes, offset=0)
quotes["premium"] = claims_a_year * glmcore.load("severity.glm").predict(quotes)
print(f"\n{quotes.round()}")
