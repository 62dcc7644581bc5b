"""What `32_decide` takes for granted: claims, priors, the posterior and how they are fitted."""
