# Fit the models that r_cases.py asks for. The arguments are its file of requests, and the file for the answers.

suppressPackageStartupMessages(library(mgcv))

FACTORS <- c("f", "g", "h", "k", "none")
TOLERANCE <- 1e-8 # The defaults stop short where a strength is all but infinite.

by_gam <- function(request, formula, family, data) {
  control <- gam.control(epsilon = TOLERANCE, newton = list(conv.tol = TOLERANCE), scale.est = "pearson")
  fit <- gam(formula, family, data, weights = w, method = request$method, control = control)
  summary <- summary(fit)
  is_curve <- !sapply(fit$smooth, inherits, "random.effect")
  scales <- vapply(fit$smooth[!is_curve], `[[`, 0, "S.scale")
  predicted <- predict(fit, head(data, request$predicted), se.fit = TRUE)
  list(
    coef = summary$p.table[, 1],
    se = summary$p.table[, 2],
    edf = sum(fit$edf),
    smooth_edf = summary$s.table[is_curve, "edf"],
    smooth_pvalue = summary$s.table[is_curve, "p-value"],
    eta = predicted$fit,
    eta_se = predicted$se.fit,
    sd = sort(sqrt(fit$reml.scale * scales / tail(fit$sp, sum(!is_curve)))),
    parameter = if (is.null(fit$family$getTheta)) numeric() else fit$family$getTheta(TRUE),
    dispersion = fit$sig2,
    loglik = logLik(fit),
    criterion = fit$gcv.ubre
  )
}

mixed_answer <- function(request, fit, table, variances) {
  list(
    coef = table[, 1],
    se = table[, 2],
    eta = head(predict(fit), request$predicted),
    sd = sort(unlist(lapply(variances, attr, "stddev"))),
    loglik = logLik(fit)
  )
}

by_lmer <- function(request, formula, family, data) {
  control <- lme4::lmerControl("bobyqa", optCtrl = list(rhoend = TOLERANCE), check.conv.singular = "ignore")
  fit <- lme4::lmer(formula, data, REML = request$method == "REML", weights = w, control = control)
  mixed_answer(request, fit, coef(summary(fit)), lme4::VarCorr(fit))
}

by_glmmTMB <- function(request, formula, family, data) {
  fit <- glmmTMB::glmmTMB(formula, data, family, weights = w, REML = request$method == "REML")
  answer <- mixed_answer(request, fit, coef(summary(fit))$cond, glmmTMB::VarCorr(fit)$cond)
  answer$parameter <- switch(family$family, nbinom2 = sigma(fit), tweedie = glmmTMB::family_params(fit))
  answer
}

answer <- function(request) {
  data <- as.data.frame(request$data)
  data[FACTORS] <- lapply(data[FACTORS], factor)
  scope <- if (request$peer == "glmmTMB") asNamespace("glmmTMB") else globalenv()
  family <- eval(str2lang(request$family), scope)
  found <- get(paste0("by_", request$peer))(request, as.formula(request$formula), family, data)
  found$response_sum <- sum(data$y)
  lapply(Filter(length, found), as.numeric)
}

paths <- commandArgs(trailingOnly = TRUE)
requests <- jsonlite::fromJSON(paths[1], simplifyDataFrame = FALSE)
answers <- setNames(lapply(requests, answer), sapply(requests, `[[`, "name"))
answers$versions <- sapply(c("mgcv", "glmmTMB", "lme4"), function(name) paste(name, packageVersion(name)))
jsonlite::write_json(answers, paths[2], digits = NA)
