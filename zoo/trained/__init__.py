"""What is done with a trained model: loading it, scoring it and publishing it."""
