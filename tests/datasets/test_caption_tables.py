"""Captions are read whole, and for the part of a take that they describe."""

import math

import pytest

from tests.datasets.birds import write_birds
from tests.datasets.test_captions import captioned
from zoo.core.errors import ZooError
from zoo.datasets import CUB
from zoo.datasets.motion_captions import table_captions
from zoo.datasets.tables import csv_rows

WHOLE = (0, math.inf)


@pytest.fixture
def spans(write):
    def read(columns, *cells):
        rows = "".join(f"take,{each},he walks\n" for each in cells)
        return [caption.span for *_, caption in table_captions(write("captions.csv", f"file,{columns},text\n{rows}"))]

    return read


@pytest.mark.parametrize(
    "columns",
    [
        *("time_start,time_end", "in,out", "onset,offset", "from,to", "begin,end", "Start (s),End (s)", "t_in,t_out"),
        *("startTime,stopTime", "start_sec,end_sec", "Start time [s],Finish time [s]", "segment_start,segment_end"),
    ],
)
def test_times_are_read_under_their_usual_names(spans, columns):
    assert spans(columns, "0,2", "2,0:04.5", ",") == [(0, 2), (2, 4.5), WHOLE]


def test_a_duration_counts_from_the_start(spans):
    assert spans("start,duration", "0,2", "2,2.5", "3,") == [(0, 2), (2, 4.5), (3, math.inf)]
    assert spans("duration", "2", "2") == [(0, 2), (0, 2)]
    assert spans("start,end,duration,start_frame", "1,2,30,20") == [(1, 2)]


@pytest.mark.parametrize(
    ("columns", "cells"),
    [
        ("start_frame,end_frame", ["0,40"]),
        ("start (ms),end (ms)", ["0,400"]),
        ("firstFrame,lastFrame", ["0,40"]),
        ("t0,t1", ["0,2"]),
        ("onset", ["2"]),
        ("end", ["2"]),
        ("time", ["0:00-0:02"]),
        ("frames", ["10-50"]),
        ("duration", ["2", "3"]),
        ("in,out", ["0s,2s"]),
        ("von,bis", ["2,4", "0,2"]),
    ],
)
def test_times_that_cannot_be_read_are_refused_by_name(spans, columns, cells):
    with pytest.raises(ZooError) as refusal:
        spans(columns, *cells)
    assert f'"{columns.split(",")[0].lower()}"' in str(refusal.value)


@pytest.mark.parametrize(
    ("columns", "cells"),
    [
        ("from,end_pose", ["CMU,sitting"]),
        ("frames,fps,frame_rate", ["100,20,20"]),
        ("id,annotator", ["1,1043", "2,977"]),
        ("time,weight_in_kg", ["2021-03-04 10:00,70"]),
    ],
)
def test_other_columns_are_no_times(spans, columns, cells):
    assert set(spans(columns, *cells)) == {WHOLE}


@pytest.mark.parametrize(
    "table",
    [
        "file,text,notes\na,he stops, then strikes,\n",
        "file,text,notes\na,he stops, then strikes\n",
        "file,text,notes\nb,he walks,\na,he stops,then strikes,\n",
        "file, text, notes\nb, he walks, good\na, he stops, then strikes,\n",
        "file,text,\na,he stops,then strikes\n",
        "file;text;notes\na;he stops; then strikes\n",
    ],
)
def test_a_separator_without_quotes_cuts_no_caption(write, table):
    with pytest.raises(ZooError, match='"then strikes" seems to be the rest of "he stops".*between quotes'):
        list(table_captions(write("captions.csv", table)))
    with pytest.raises(ZooError, match="the rest of"):
        captioned(write, {"metadata.csv": table.replace("file", "file_name").replace("\nb,", "\na.png,")})


@pytest.mark.parametrize(
    "table",
    [
        "file,text,notes\na,he walks,good take\n",
        "file,text,notes\na, he walks, good take\n",
        'file,text,notes\na,"he walks", good take,\n',
        "file,text,notes\na,he walks,good take,\nb,he walks,,\n",
        "file,text,notes\na,he walks,,,\n",
        ",file,text,notes\n0,a,he walks\n",
    ],
)
def test_notes_beside_a_caption_are_no_mistake(write, table):
    assert {row["text"] for _, row in csv_rows(write("captions.csv", table), "file", ["text"])} == {"he walks"}


def test_replacement_characters_part_words(write, tmp_path):
    damaged = "this\ufffd\ufffdbird\ufffd\ufffdis red\ufffd"
    assert captioned(write, {"a.txt": damaged, "more/b b.txt": "x"}).captions[0] == ["this bird is red"]
    write_birds(tmp_path / "birds")
    for file in (tmp_path / "birds").rglob("text*/*/*.txt"):
        file.write_text(damaged, encoding="utf-8")
    assert CUB(root=tmp_path / "birds", size=8).split("train").captions[0] == ["this bird is red"]
