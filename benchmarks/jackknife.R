# Arguments: the table, two formulas, and how many participants to leave out in turn. Prints wall and CPU seconds,
# and then each chi-squared.
suppressMessages(library(lme4))
arguments <- commandArgs(TRUE)
table <- read.delim(arguments[1])
deviance_of <- function(formula, rows) -2 * as.numeric(logLik(suppressMessages(glmer(as.formula(formula), rows, binomial))))
without <- function(participant) {
  rows <- table[table$participant_id != participant, ]
  deviance_of(arguments[3], rows) - deviance_of(arguments[2], rows)
}
time <- system.time(chi2 <- sapply(head(unique(table$participant_id), as.integer(arguments[4])), without))
cat(time[["elapsed"]], time[["user.self"]] + time[["sys.self"]], format(chi2, digits = 12))
