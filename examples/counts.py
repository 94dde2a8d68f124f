"""Which of 4,000 genes respond to a treatment? A negative binomial fit for each column of a count matrix."""

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control

import glmcore

# A made-up experiment. The treatment doubles the first 400 genes, and samples are sequenced to different depths.
rng, genes = np.random.default_rng(0), 4_000
samples = pd.DataFrame({"batch": np.tile(["first", "second"], 30), "treated": np.repeat([False, True], 30)})
depth = rng.lognormal(0, 0.3, len(samples))
responds = np.arange(genes) < 400
means = np.outer(depth, rng.lognormal(2.5, 2, genes)) * 2.0 ** np.outer(samples["treated"], responds)
counts = pd.DataFrame(glmcore.NegativeBinomial(theta=8).sample(means, rng=rng)).add_prefix("gene")

# Each gene gets its own theta. One warning counts the genes that have only zeros in some group.
fits = glmcore.fit_many(samples, counts, "negative_binomial", offset=np.log(depth))
print(f"{fits}\nMedian theta: {np.median(fits.theta):.1f}")

# The p-values allow for theta's being estimated. A gene that is off in one group has the likelihood ratio's.
results = fits.to_table("treated").to_pandas().dropna(subset="pvalue")
results["fdr"] = false_discovery_control(results["pvalue"])
found = results[results["fdr"] < 0.05].sort_values("pvalue")
print(f"\n{found.head()}\n\n{len(found)} genes found, of which {responds[found.index].sum()} truly respond.")

print(f"\n{fits[found.index[0]].summary(exponentiate=True)}")
