# Writes classical_values.json: small simulated data, and the values that the classical tests must
# reproduce on them and on the penguins.
# Run from the project's root: Rscript tests/reference/classical_values.R
suppressMessages({library(jsonlite); library(minerva); library(splines)})
options(warn = -1)
set.seed(1)

penguins <- read.csv("kstat/datasets/penguins.csv", na.strings = c("", "NA"))
small <- data.frame(x = round(rnorm(24), 5), z = round(rnorm(24), 5), g = rep(c("a", "b"), 12),
                    pair = paste0("p", rep(1:12, each = 2)), k = rep(c("u", "v", "w"), 8),
                    block = paste0("b", rep(1:8, each = 3)), wide = rep(c("a", "b"), c(15, 9)))
small$y <- round(0.5 * small$x + small$z + (small$g == "a") + rnorm(24), 5)
small$tied <- round(small$y)
votes <- data.frame(site = rep(c("s", "t", "u"), each = 40), pair = paste0("p", rep(1:60, each = 2)),
                    arm = rep(c("a", "b"), 60), three = sample(c("l", "m", "n"), 120, TRUE))
votes$yes <- ifelse(runif(120) < 0.35 + 0.2 * (votes$arm == "a"), "no", "yes")
curve <- data.frame(x = round(runif(400), 5))
curve$y <- round(sin(9 * curve$x) + rnorm(400), 5)
curve$tied <- round(curve$y)

cases <- list()
# `result` is an htest, or a list with some of its fields. Infinite ends are written as text.
case <- function(test, data, formula, result, options = NULL, effect = NULL, tolerance = 1e-8) {
  cases[[length(cases) + 1]] <<- list(
    test = test, data = data, formula = formula, options = options, tolerance = tolerance,
    statistic = unname(result$statistic), pvalue = result$p.value, df = unname(result$parameter[1]),
    conf_int = as.vector(result$conf.int), effect = unname(effect)
  )
}
law <- list(null = "asymptotic")
pooled <- list(equal_var = TRUE)
row_of <- function(table, row, statistic, p) list(statistic = table[row, statistic], p.value = table[row, p])
a <- small$y[small$g == "a"]; b <- small$y[small$g == "b"]

for (side in c("two.sided", "less", "greater")) {
  one <- list(alternative = side)
  all <- c(one, mu = 0.3, conf_level = 0.9)
  case("t_test", "small", "y ~ g", t.test(a, b, side, 0.3, conf.level = 0.9), all, mean(a) - mean(b))
  case("t_test", "small", "y ~ wide", t.test(y ~ wide, small, alternative = side, var.equal = TRUE),
       c(one, equal_var = TRUE))
  r <- t.test(a, b, side, 0.3, paired = TRUE, conf.level = 0.9)
  case("t_test", "small", "y ~ g | pair", r, all, r$estimate)
  r <- wilcox.test(y ~ wide, small, alternative = side, mu = 0.3, conf.int = TRUE, conf.level = 0.9)
  case("wilcox_test", "small", "y ~ wide", r, all, r$estimate)
  r <- wilcox.test(a, b, side, 0.3, paired = TRUE, conf.int = TRUE, conf.level = 0.9)
  case("wilcox_test", "small", "y ~ g | pair", r, all, r$estimate)
  case("wilcox_test", "small", "y ~ g | pair",
       wilcox.test(a, b, side, paired = TRUE, exact = FALSE, conf.int = TRUE, tol.root = 1e-10),
       c(one, law))
  case("wilcox_test", "penguins", "bill_length_mm ~ sex",
       wilcox.test(bill_length_mm ~ sex, penguins, alternative = side, conf.int = TRUE, tol.root = 1e-10), one)
  for (y in c("y", "tied")) {
    # With ties R 4.2 counts the wrong tail for "less", so that side is had by swapping the groups.
    two <- list(small[1:15, y], small[16:24, y])
    if (side == "less") two <- rev(two)
    r <- ks.test(two[[1]], two[[2]], alternative = sub("less", "greater", side))
    case("ks_test", "small", paste(y, "~ wide"), r, one)
  }
  r <- cor.test(small$y, small$x, alternative = side)
  case("cor_test", "small", "y ~ x", r, one, r$estimate)
  r <- cor.test(small$y, small$x, alternative = side, method = "kendall")
  case("cor_test", "small", "y ~ x", r, c(one, method = "kendall"), r$estimate)
  for (method in c("spearman", "kendall")) {
    r <- cor.test(small$tied, small$x, alternative = side, method = method, exact = FALSE)
    case("cor_test", "small", "tied ~ x", r, c(one, law, method = method), r$estimate)
  }
}

case("t_test", "penguins", "body_mass_g ~ sex", t.test(body_mass_g ~ sex, penguins))
case("t_test", "penguins", "body_mass_g ~ species", oneway.test(body_mass_g ~ species, penguins))
case("t_test", "small", "y ~ k", oneway.test(y ~ k, small, var.equal = TRUE), list(equal_var = TRUE),
     summary(lm(y ~ k, small))$r.squared)
case("t_test", "small", "y ~ k | block", row_of(anova(lm(y ~ block + k, small)), "k", 4, 5), pooled)
fit <- lm(bill_depth_mm ~ species + relevel(factor(sex), "male"), penguins)
case("t_test", "penguins", "bill_depth_mm ~ sex | species",
     c(row_of(coef(summary(fit)), 4, 3, 4), list(conf.int = confint(fit)[4, ])), c(law, pooled), coef(fit)[4])
s <- summary(manova(cbind(y, x, z) ~ k, small))$stats
case("t_test", "small", "y + x + z ~ k", row_of(s, 1, 3, 6), pooled, s[1, 2])
s <- summary(manova(cbind(y, x) ~ block + k, small))$stats
case("t_test", "small", "y + x ~ k | block", row_of(s, 2, 3, 6), c(law, pooled), s[2, 2])
s <- summary(manova(cbind(y, x) ~ wide, small), test = "Hotelling-Lawley")$stats
case("t_test", "small", "y + x ~ wide", list(statistic = 22 * s[1, 2], p.value = s[1, 6]), pooled)

case("wilcox_test", "small", "tied ~ g", wilcox.test(tied ~ g, small, correct = FALSE), c(law, correct = FALSE))
case("wilcox_test", "small", "tied ~ g | pair", wilcox.test(round(a), round(b), paired = TRUE), law)
case("kruskal_test", "penguins", "body_mass_g ~ island", kruskal.test(body_mass_g ~ island, penguins))
case("kruskal_test", "small", "tied ~ k | block", friedman.test(tied ~ k | block, small), law)
case("ks_test", "small", "y ~ g", ks.test(a, b, exact = FALSE), law, tolerance = 1e-4)

fit <- lm(y ~ x + z + k, small)
case("cor_test", "small", "y ~ x | z + k", row_of(coef(summary(fit)), "x", 3, 4), law,
     cor(resid(lm(y ~ z + k, small)), resid(lm(x ~ z + k, small))))
fit <- lm(rank(y) ~ rank(x) + rank(z), small)
case("cor_test", "small", "y ~ x | z", row_of(coef(summary(fit)), 2, 3, 4), c(law, method = "spearman"))

case("chisq_test", "penguins", "species ~ island", chisq.test(penguins$species, penguins$island))
case("chisq_test", "votes", "yes ~ arm", chisq.test(votes$yes, votes$arm, correct = FALSE), law)
case("chisq_test", "votes", "yes ~ arm", chisq.test(votes$yes, votes$arm), c(law, correct = TRUE))
r <- mantelhaen.test(votes$yes, votes$arm, votes$site, correct = FALSE)
case("chisq_test", "votes", "yes ~ arm | site", r, c(law, method = "cmh"), r$estimate)
case("chisq_test", "votes", "three ~ arm | site", mantelhaen.test(votes$three, votes$arm, votes$site),
     c(law, method = "cmh"))
case("chisq_test", "votes", "yes ~ arm | pair",
     mcnemar.test(votes$yes[votes$arm == "a"], votes$yes[votes$arm == "b"], correct = FALSE), law)
fit <- loglin(table(votes$yes, votes$three, votes$site), list(c(1, 3), c(2, 3)), print = FALSE)
chi <- function(value, df) list(statistic = value, parameter = df, p.value = pchisq(value, df, lower.tail = FALSE))
case("chisq_test", "votes", "yes ~ three | site", chi(fit$pearson, fit$df), law)
case("power_divergence_test", "votes", "yes ~ three | site", chi(fit$lrt, fit$df), c(law, lambda_ = 0))
case("power_divergence_test", "curve", "y ~ x", chisq.test(cut(curve$y, 4), cut(curve$x, 4)),
     c(law, lambda_ = "pearson", bins = 4, binning = "width"))

splines_of <- function(v) bs(rank(v) / (length(v) + 1), knots = 0.5, Boundary.knots = 0:1)
rho <- cancor(splines_of(curve$y), splines_of(curve$x))$cor
case("functional_cor_test", "curve", "y ~ x", chi(400 * sum(rho^2), 16), NULL, rho[1])

once <- list(n_resamples = 1)
mic <- function(data, y, x, alpha = 0.6, c = 15) {
  d <- na.omit(get(data)[c(y, x)])
  case("mic_test", data, paste(y, "~", x), list(statistic = mine(d[[x]], d[[y]], alpha = alpha, C = c)$MIC),
       c(once, alpha = alpha, c = c), tolerance = 2e-6)
}
mic("small", "y", "x"); mic("curve", "y", "x"); mic("curve", "tied", "x"); mic("curve", "y", "x", 0.7, 3)
mic("penguins", "bill_length_mm", "bill_depth_mm"); mic("penguins", "body_mass_g", "year")

rows <- vapply(cases, function(one) toJSON(one[lengths(one) > 0], auto_unbox = TRUE, digits = NA), "")
data <- toJSON(list(small = small, votes = votes, curve = curve), dataframe = "columns", digits = NA)
writeLines(c(paste0('{"data": ', data, ', "cases": ['), paste(rows, collapse = ",\n"), "]}"),
           "tests/reference/classical_values.json")
