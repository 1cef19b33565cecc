from pathlib import Path

import pytest

from zoo.core.errors import ZooError
from zoo.datasets.split_names import by_folders


def places(folders, labelled=True):
    """The "role:label" of each of some folders, which commas part."""
    paths = [tuple(filter(None, folder.split("/"))) for folder in folders.split(",")]
    found = by_folders(paths, Path("data"), labelled=labelled)
    return " ".join(f"{found[path].role or '-'}:{found[path].label}" for path in paths)


@pytest.mark.parametrize(
    ("train", "test"),
    [
        *[("training_set", "test_set"), ("seg_train", "seg_test"), ("Train Images", "Test Images")],
        *[("train-data", "test"), ("trainset", "testset"), ("TrainingData", "TestData"), ("TRAIN", "TEST")],
        *[("train2017", "test2014"), ("trainval", "test"), ("asl_alphabet_train", "asl_alphabet_test")],
        *[("train", "test_public"), ("1_train", "2_test"), ("données_train", "données_test")],
        *[("mnisttrain", "mnisttest"), ("trainsmall", "testsmall")],
    ],
)
def test_splits_are_read_as_people_name_them(train, test):
    assert places(f"{train}/cat,{train}/dog,{test}/cat") == "train:cat train:dog test:cat"


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        ("train,car,plane", "train:train train:car train:plane"),
        ("test_tube,training_shoes", "train:test_tube train:training_shoes"),
        ("train,test_tube,contest,trains", "train:train train:test_tube train:contest train:trains"),
        ("trainer,tester,strain,protest", "train:trainer train:tester train:strain train:protest"),
        ("train/side,car/side", "train:train train:car"),
        ("valid,invalid", "train:valid train:invalid"),
        ("vehicles/train,vehicles/car,pets/cat", "train:vehicles train:vehicles train:pets"),
        ("train/train,train/car,test/train", "train:train train:car test:train"),
        ("cat/train,cat/test,dog/train,dog/val,fox/train", "train:cat test:cat train:dog val:dog train:fox"),
        ("seg_train/seg_train/sea,seg_test/seg_test/sea,seg_pred/seg_pred", "train:sea test:sea -:"),
        ("trainA,trainB,testA,testB", "train:a train:b test:a test:b"),
        ("train,val,test,held_out", "train: val: test: heldout:"),
        ("cat,dog,test/cat", "train:cat train:dog test:cat"),
        (",test", "train: test:"),
        ("train/cat,train/dog,", "train:cat train:dog -:"),
        ("vehicles,vehicles/train,pets", "train:vehicles train:vehicles train:pets"),
    ],
)
def test_a_split_is_told_from_a_class(folders, expected):
    assert places(folders) == expected


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        ("cat,dog,test", "not clear.*test/"),
        ("train,test_tube", "not clear.*test_tube/"),
        ("val,test", "no training"),
        ("train/cat,train/dog,unseen/cat,unseen/dog", "not clear.*unseen/"),
    ],
)
def test_what_could_be_either_is_refused_by_name(folders, message):
    with pytest.raises(ZooError, match=message):
        places(folders)


def test_where_folders_are_not_classes_a_test_folder_is_a_split():
    assert places("walks,runs,testing", labelled=False) == "train:walks train:runs testing:"
