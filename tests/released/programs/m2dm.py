(walk,) = system.sample(text=["a person walks forward"], frames=60, seed=0)  # (60, 22, 3), in metres
(tokens,) = system.tokenize(walk)
(again,) = system.detokenize(tokens)
(filled,) = system.infill(walk, keep=[range(20), slice(-10, None)], text="a person waves the left hand")
