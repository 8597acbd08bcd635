"""A mixed-effects logistic regression of rescue on zero-shot's confidence."""

import warnings

import numpy as np
import pandas as pd
from scipy import sparse, stats
from scipy.special import expit
from sklearn.preprocessing import OneHotEncoder
from statsmodels.genmod.bayes_mixed_glm import BinomialBayesMixedGLM

LEAST_OF_EACH = 10
Z = stats.norm.ppf(0.975)


def odds_ratio(errors: pd.DataFrame) -> pd.DataFrame:
    """The odds ratio of rescue for a standard deviation of `confidence`, as a table of one row.

    It has a random intercept for `item`, and for `model` and `dataset` where they have several
    levels. Its `note` says if there is no fit.
    """
    rescued, confidence = errors["rescued"].to_numpy(float), errors["confidence"].to_numpy(float)
    row = {"n": len(errors), "note": ""}
    if min(rescued.sum(), (1 - rescued).sum()) < LEAST_OF_EACH or np.ptp(confidence) < 1e-9:
        note = (
            f"No regression: it needs {LEAST_OF_EACH} rescued and {LEAST_OF_EACH} stuck errors, "
            "of varying confidence."
        )
        return pd.DataFrame([row | {"note": note}])

    levels = [name for name in ("model", "dataset") if errors[name].nunique() > 1] + ["item"]
    encoder = OneHotEncoder().fit(errors[levels])
    random = sparse.csr_array(encoder.transform(errors[levels]))
    component = np.repeat(range(len(levels)), [len(found) for found in encoder.categories_])
    fixed = np.column_stack([np.ones(len(errors)), stats.zscore(confidence)])
    size = 2 + len(levels) + random.shape[1]
    with warnings.catch_warnings(action="ignore"):
        model = BinomialBayesMixedGLM(rescued, fixed, random, component, vcp_p=1, fe_p=3)
        fit = model.fit_vb(mean=np.zeros(size), sd=np.full(size, 0.5), fit_method="L-BFGS-B")

    # Variational Bayes takes the effects for independent, and so understates their errors. The
    # curvature at its solution, with the random intercepts eliminated, does not.
    chance = expit(fixed @ fit.fe_mean + random @ fit.vc_mean)
    weights = sparse.diags_array(chance * (1 - chance))
    among = random.T @ weights @ random + sparse.diags_array(np.exp(-2 * fit.vcp_mean[component]))
    across = random.T @ (weights @ fixed)
    absorbed = across.T @ sparse.linalg.spsolve(among.tocsc(), across)
    information = fixed.T @ (weights @ fixed) - absorbed
    slope, error = fit.fe_mean[1], np.sqrt(np.linalg.inv(information)[1, 1])
    value, low, high = np.exp([slope, slope - Z * error, slope + Z * error])
    figures = {"odds_ratio": value, "odds_ratio_low": low, "odds_ratio_high": high}
    return pd.DataFrame([figures | {"random_intercepts": ", ".join(levels)} | row])
