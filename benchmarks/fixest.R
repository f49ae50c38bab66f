# Times one model with fixest, from data frame to printed summary, in processor seconds.
# Arguments: a file of doubles, its column names, the formula, the covariance, and the repeats.
suppressMessages(library(fixest))
given <- commandArgs(trailingOnly = TRUE)
names <- strsplit(given[2], ",")[[1]]
values <- readBin(given[1], "double", file.size(given[1]) / 8)
data <- as.data.frame(matrix(values, ncol = length(names), dimnames = list(NULL, names)))
for (name in intersect(names, c("unit", "period", "firm"))) data[[name]] <- as.integer(data[[name]])
rm(values)
setFixest_nthreads(1)
setFixest_notes(FALSE)
run <- function() {
  fit <- feols(as.formula(given[3]), data, vcov = eval(parse(text = given[4])))
  capture.output(print(summary(fit)))
}
times <- replicate(1 + as.integer(given[5]), sum(system.time(run())[1:2]))
cat(median(times[-1]), as.character(packageVersion("fixest")))
