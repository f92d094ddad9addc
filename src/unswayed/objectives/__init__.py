"""Methods: what is added to a learner so that its features hold up under new scenery."""
