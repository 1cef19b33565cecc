from zoo.contracts import check

check("dataset", "image_folder", {"root": "photos", "size": 16})
check("loss", "robust", {"delta": 0.1}, host={"system.prediction": "v"})
