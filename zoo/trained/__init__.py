"""What is done with a trained model: scoring it, and publishing it."""
