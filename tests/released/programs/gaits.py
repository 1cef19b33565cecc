from zoo.datasets.gaits import CAPTIONS, Gaits, measure

joints = Gaits().joints("train", 0)
assert measure(joints) == CAPTIONS["a person walks forward slowly"]
