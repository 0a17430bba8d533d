# Writes data.tsv and expected.json, the answers of lme4 and lmerTest on synthetic data. Run it in this folder.
# They were made by R 4.2.2, lme4 1.1-31 and lmerTest 3.1-3, and have the tolerances of ../mixed.
suppressMessages({library(lmerTest); library(jsonlite)})
set.seed(1)
n <- 24
people <- data.frame(participant_id = sprintf("sub-%02d", 1:n), caps = round(runif(n, 0, 100)),
                     icv = round(rnorm(n, 1.5e6, 1e5)), sex = sample(c("f", "m"), n, TRUE))
who <- rep(1:n, sample(15:45, n, TRUE))
rows <- length(who)
d <- cbind(people[who, ], x = round(rnorm(rows, 2), 2), last = rbinom(rows, 1, 0.6),
           region = sample(c("amygdala", "insula", "striatum"), rows, TRUE, c(0.5, 0.3, 0.2)))
u <- matrix(rnorm(n * 4), n)[who, ]
d$y <- round(with(d, 0.01 * caps + u[, 1] + (0.3 + 0.4 * u[, 2] - 0.2 * u[, 1]) * x + 0.9 * u[, 3] * (region == "insula")
                  + (0.008 * caps + 0.8 * u[, 4]) * (region == "striatum") + rnorm(rows)), 3)
d$flat <- round(0.2 * d$x + u[, 1] + rnorm(rows), 3)
d$switch <- rbinom(rows, 1, with(d, plogis(u[, 1] - (1 + 1.3 * u[, 2] + 0.01 * caps) * last + (0.3 + 0.5 * u[, 3]) * x)))
write.table(d, "data.tsv", sep = "\t", quote = FALSE, row.names = FALSE)

tight <- list(rhoend = 1e-10, maxfun = 1e5)
fit <- function(formula, method, data = d) suppressWarnings(suppressMessages(
  if (!grepl("|", formula, fixed = TRUE)) glm(as.formula(formula), binomial, data, control = list(epsilon = 1e-14))
  else if (method == "Laplace") glmer(as.formula(formula), data, binomial,
                                      control = glmerControl("bobyqa", optCtrl = tight, tolPwrss = 1e-13))
  else lmer(as.formula(formula), data, REML = method == "REML", control = lmerControl("bobyqa", optCtrl = tight))))
deviance_of <- function(...) -2 * as.numeric(logLik(fit(...)))

case <- function(formula, method, rival = NULL) {
  model <- fit(formula, method)
  table <- coef(summary(model))
  found <- list(formula = formula, family = if (startsWith(formula, "switch")) "binomial" else "gaussian", method = method,
                logLik = as.numeric(logLik(model)), AIC = AIC(model), BIC = BIC(model),
                fixed_effects = data.frame(term = rownames(table), estimate = table[, 1], se = table[, 2],
                                           p = table[, ncol(table)], row.names = NULL))
  if (inherits(model, "merMod")) {
    found$singular <- isSingular(model)
    found$variance_components <- list(covariance = as.matrix(Matrix::bdiag(VarCorr(model))))
  }
  if (found$family == "gaussian") {
    tests <- anova(model)
    found$fixed_effects$df <- table[, "df"]
    found$variance_components$residual_variance <- sigma(model)^2
    found$anova_type3 <- data.frame(term = rownames(tests), F = tests[[5]], num_df = tests$NumDF, den_df = tests$DenDF,
                                    p = tests[[6]])
  }
  if (!is.null(rival)) {
    chi2 <- function(data) deviance_of(rival, method, data) - deviance_of(formula, method, data)
    found$lrt <- list(reduced_formula = rival, chi2 = chi2(d), df = attr(logLik(model), "df") - attr(logLik(fit(rival, method)), "df"),
                      jackknife = sapply(people$participant_id[1:6], function(one) chi2(d[d$participant_id != one, ])))
  }
  found
}

write_json(list(
  independent_slope = case("y ~ x * caps + (1 + x || participant_id)", "ML", "y ~ x * caps + (1 | participant_id)"),
  factor_slope = case("y ~ region * caps * sex + x + (1 + region | participant_id)", "REML"),
  two_blocks = case("y ~ region + x + (0 + region | participant_id) + (0 + x | participant_id)", "REML"),
  slope_alone = case("y ~ (x + last + region)^2 + (0 + x | participant_id)", "REML"),
  large_column = case("y ~ x + icv + (x | participant_id)", "REML"),
  singular_slope = case("flat ~ x * region + (1 + x | participant_id)", "ML", "flat ~ x + (1 + x | participant_id)"),
  logistic = case("switch ~ last * region + x + icv", "ML", "switch ~ last + x + icv"),
  logistic_slope = case("switch ~ last * scale(caps) + x + (1 + last | participant_id)", "Laplace",
                        "switch ~ last + x + (1 + last | participant_id)"),
  logistic_two_slopes = case("switch ~ last + x + (1 + last + x | participant_id)", "Laplace"),
  logistic_independent = case("switch ~ last + x + region + (1 + last || participant_id)", "Laplace")
), "expected.json", auto_unbox = TRUE, digits = 10)
