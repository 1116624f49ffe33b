"""Does the output follow the covariates, by the right amount and in the right place?"""
