# Fit density by spatially explicit capture-recapture. Run in this directory:
#   Rscript fit_density.R
# To change the model, edit a copy: apetrap does not replace an export that has an edited file.

library(secr)

sessions <- read.csv("sessions.csv")
# Usage is the days watched in each occasion, so g0 is the probability of detection in one day.
histories <- read.capthist(
  "captures.txt", sessions$effort_file,
  detector = "proximity", binary.usage = FALSE, noccasions = sessions$occasions,
  covnames = c("sex", "age_class")
)
print(summary(histories, terse = TRUE))

sigma_m <- suppressWarnings(max(unlist(RPSV(histories, CC = TRUE)), na.rm = TRUE))
if (!(sigma_m > 0)) {
  stop("no individual was seen at two places, so density cannot be estimated")
}
mask <- make.mask(traps(histories), buffer = max(4000, 5 * sigma_m), type = "trapbuffer")

# For sex differences, add hcov = "sex" and use list(g0 ~ h2, sigma ~ h2) as the model.
fit <- secr.fit(
  histories,
  mask = mask, model = if (ms(histories)) D ~ session else D ~ 1,
  start = list(D = 0.01, g0 = 0.02, sigma = sigma_m), trace = FALSE
)
print(estimates <- predict(fit))

# secr gives animals per hectare.
if (!ms(histories)) estimates <- list(estimates)
density <- lapply(estimates, function(table) 100 * table["D", c("estimate", "lcl", "ucl")])
density <- cbind(sessions[c("session", "first_date", "last_date")], do.call(rbind, density))
cat("\nIndividuals per square kilometre, with 95% limits:\n")
print(density, row.names = FALSE)
