system.sample(text=["a red bird", "a blue bird"], seed=0)  # one image for each sentence
